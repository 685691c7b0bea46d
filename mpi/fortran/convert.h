/* convert.h - the conversions between Fortran's arguments and C's that fortran_kinds.py names. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* These are MPI_*_fromint and MPI_*_toint, for any kind of handle. The number is the handle's low
 * half, so on a little-endian machine a pointer to a handle also serves as a pointer to it. */
static inline void *convert_handle_f2c(int number)
{
    return (void *)(intptr_t)number;
}

static inline int convert_handle_c2f(const void *handle)
{
    return (int)(intptr_t)handle;
}

/* Writes only a change, since the program may have passed a constant. */
void convert_handle_update(int *number, const void *handle);

/* An array of handles, as wide as C's. */
struct convert_handles {
    void **items;
    int count;
    void *few[32]; /* spares most calls an allocation */
};

void convert_handles_load(struct convert_handles *handles, const int numbers[], int count);
void convert_handles_store(int numbers[], const struct convert_handles *handles);
void convert_handles_free(struct convert_handles *handles);

/* The lengths of the arrays of datatypes in MPI_Alltoallw and MPI_Neighbor_alltoallw. */
struct convert_degrees {
    int in, out;
};

int convert_count_peers(int comm);
struct convert_degrees convert_count_neighbours(int comm);

/* These turn Fortran's MPI_IN_PLACE and the like into C's. */
void *convert_buffer(void *buffer);
int *convert_weights(int *weights);
MPI_Status *convert_status(int *status);

/* Leaves MPI_UNDEFINED as it is. */
void convert_indices_c2f(int indices[], int count);

/* Returns a string to free, without trailing blanks. A word loses its leading ones too. */
char *convert_string_f2c(const char *text, size_t size);
char *convert_trimmed_string_f2c(const char *text, size_t size);

enum { CONVERT_MAX_STRING = MPI_MAX_LIBRARY_VERSION_STRING };

/* Prepares room for a C function to write a string in, and returns it. */
char *convert_string_prepare(char room[CONVERT_MAX_STRING]);
/* Copies that string, cut short or padded with blanks. Does nothing if none was written. */
void convert_string_c2f(char *text, size_t size, const char room[CONVERT_MAX_STRING]);

/* A length of 0 asks for no string at all. */
static inline int convert_length_f2c(int length)
{
    return length > 0 && length < INT_MAX ? length + 1 : length;
}
