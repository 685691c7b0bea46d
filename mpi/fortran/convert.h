/* convert.h - converts arguments between Fortran and C.
 * The generated entry points use these as mpi/api/fortran_kinds.py directs, and so do the
 * handwritten ones in this folder. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* These two are MPI_*_fromint and MPI_*_toint for any kind of handle. The integer is the handle's
 * low half. On a little-endian machine a pointer to a C handle is therefore also a pointer to the
 * Fortran one, so the library can call Fortran's operations and error handlers directly. */
static inline void *convert_handle_f2c(int number)
{
    return (void *)(intptr_t)number;
}

static inline int convert_handle_c2f(const void *handle)
{
    return (int)(intptr_t)handle;
}

/* Stores an in-out handle only if it has changed, because the program may have passed a constant in
 * read-only memory. */
void convert_handle_update(int *number, const void *handle);

/* An array of C handles, converted from Fortran's integers. It may point into itself, so it must
 * not be copied. */
struct convert_handles {
    void **items; /* `few`, or an allocation */
    int count;
    void *few[32]; /* enough for most calls */
};

/* Converts an array before a call. convert_handles_free must follow. */
void convert_handles_load(struct convert_handles *handles, const int numbers[], int count);
/* Writes back the handles that the call changed. */
void convert_handles_store(int numbers[], const struct convert_handles *handles);
void convert_handles_free(struct convert_handles *handles);

/* The numbers of sources and destinations that a process has in a topology. */
struct convert_degrees {
    int in, out;
};

/* These give the lengths of the datatype arrays of MPI_Alltoallw and MPI_Neighbor_alltoallw, which
 * are not among the arguments. They give 0 for an invalid communicator. */
int convert_count_peers(int comm);
struct convert_degrees convert_count_neighbours(int comm);

/* These turn Fortran's MPI_IN_PLACE, MPI_STATUS_IGNORE and the like (sentinels.h) into C's
 * constants. Any other address is returned unchanged. */
void *convert_buffer(void *buffer);
int *convert_weights(int *weights);
MPI_Status *convert_status(int *status);

/* Makes indices count from 1. MPI_UNDEFINED stays as it is. */
void convert_indices_c2f(int indices[], int count);

/* Returns a C string without the trailing blanks, which the caller frees. */
char *convert_string_f2c(const char *text, size_t size);
/* Also drops leading blanks, as the standard requires for info keys and values. */
char *convert_trimmed_string_f2c(const char *text, size_t size);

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
