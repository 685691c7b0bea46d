/* convert.h - converts arguments between Fortran and C.
 * The generated entry points use these as mpi/api/fortran_kinds.py directs, and so do the
 * handwritten ones in this folder. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* These are for the standard ABI. A front defines its own, in mpi/front/fortran.h. `Kind` is the
 * end of a handle's type, such as Comm. */
#ifndef CONVERT_F2C
/* The integer is the handle's low half. On a little-endian machine a pointer to a C handle is
 * therefore also a pointer to the Fortran one, so the library can call Fortran's operations and
 * error handlers without being told of them. */
#define CONVERT_F2C(Kind, number) ((MPI_##Kind)(intptr_t)(number))
#define CONVERT_C2F(Kind, handle) ((int)(intptr_t)(handle))
#define CONVERT_MARK_FORTRAN(Kind, handle) ((void)0)
/* What Fortran's predefined attribute keys add to C's. */
#define CONVERT_KEY_OFFSET 0
/* A key, for a struct that goes to the library unconverted. */
#define CONVERT_KEY_FOR_LIBRARY(key) (key)
#endif

/* Stores an in-out handle only if it has changed, because the program may have passed a constant in
 * read-only memory. */
void convert_handle_update(int *number, int value);

enum convert_array { CONVERT_REQUESTS, CONVERT_TYPES, CONVERT_INFOS };

/* An array of C handles, converted from Fortran's integers. It may point into itself, so it must
 * not be copied. */
struct convert_handles {
    MPI_Request *items; /* `few`, or an allocation; other handles are held in the same way */
    enum convert_array kind;
    MPI_Count count;
    MPI_Request few[32]; /* enough for most calls */
};

/* Converts an array before a call. convert_handles_free must follow. */
void convert_handles_load(struct convert_handles *handles, enum convert_array kind,
                          const int numbers[], MPI_Count count);
/* Writes back the handles that the call changed. */
void convert_handles_store(int numbers[], const struct convert_handles *handles);
void convert_handles_free(struct convert_handles *handles);

/* These turn Fortran's MPI_IN_PLACE, MPI_STATUS_IGNORE and the like (sentinels.h) into C's
 * constants. Any other address is returned unchanged. */
void *convert_buffer(void *buffer);
int *convert_weights(int *weights);
int *convert_errcodes(int *codes);
MPI_Status *convert_status(int *status);

/* Makes indices count from 1. MPI_UNDEFINED stays as it is. */
void convert_indices_c2f(int indices[], int count);

/* Returns a C string without the trailing blanks, which the caller frees. */
char *convert_string_f2c(const char *text, size_t size);
/* Also drops leading blanks, as the standard requires for info keys and values. */
char *convert_trimmed_string_f2c(const char *text, size_t size);

/* Returns the trimmed strings of an array, followed by NULL. convert_list_free frees them. */
char **convert_list_f2c(const char *array, size_t size, int count);
/* Does the same for each row of an array of `rows` rows, up to its first blank string, and puts
 * NULL after those lists. Returns NULL if there are no rows, or for MPI_ARGV_NULL or
 * MPI_ARGVS_NULL. */
char ***convert_lists_f2c(const char *array, size_t size, int rows);
void convert_list_free(char **list);
void convert_lists_free(char ***lists);

/* No MPI function outputs a longer string. */
enum { CONVERT_MAX_STRING = MPI_MAX_LIBRARY_VERSION_STRING };

/* Fills `room` with blanks and returns it, for a C function to write a string in. A terminator then
 * shows that the function did write one. */
char *convert_string_prepare(char room[CONVERT_MAX_STRING]);
/* Copies that string to Fortran's, truncated or padded with blanks. Does nothing if none was
 * written. */
void convert_string_c2f(char *text, size_t size, const char room[CONVERT_MAX_STRING]);

/* Adds room for the terminator to a buffer's length. A length of 0 asks for no string, and stays
 * 0. */
static inline int convert_length_f2c(int length)
{
    return length > 0 && length < INT_MAX ? length + 1 : length;
}
