/* convert.h - the conversions between Fortran's arguments and C's that fortran_kinds.py names. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* These are MPI_*_fromint and MPI_*_toint, for any kind of handle. The number is the handle's low
 * half, so on a little-endian machine a pointer to a handle also serves as a pointer to it. */
static inline void *handle_of(int number)
{
    return (void *)(intptr_t)number;
}

static inline int number_of(const void *handle)
{
    return (int)(intptr_t)handle;
}

/* Writes only a change, since the program may have passed a constant. */
void handle_update(int *number, const void *handle);

/* An array of handles, as wide as C's. */
struct handles {
    void **items;
    int count;
    void *few[32]; /* spares most calls an allocation */
};

void handles_load(struct handles *handles, const int numbers[], int count);
void handles_store(int numbers[], const struct handles *handles);
void handles_free(struct handles *handles);

/* The lengths of the arrays of datatypes in MPI_Alltoallw and MPI_Neighbor_alltoallw. */
struct degrees {
    int in, out;
};

int count_peers(int comm);
struct degrees count_neighbours(int comm);

/* These turn Fortran's MPI_IN_PLACE and the like into C's. */
void *buffer_of(void *buffer);
int *weights_of(int *weights);
MPI_Status *status_of(int *status);

/* Leaves MPI_UNDEFINED as it is. */
void count_from_one(int indices[], int count);

/* Returns a string to free, without trailing blanks. A word loses its leading ones too. */
char *text_load(const char *text, size_t size);
char *word_load(const char *text, size_t size);

enum { LONGEST_TEXT = MPI_MAX_LIBRARY_VERSION_STRING };

/* Prepares room for a C function to write a string in, and returns it. */
char *text_blank(char room[LONGEST_TEXT]);
/* Copies that string, cut short or padded with blanks. Does nothing if none was written. */
void text_store(char *text, size_t size, const char room[LONGEST_TEXT]);

/* A length of 0 asks for no string at all. */
static inline int with_terminator(int length)
{
    return length > 0 && length < INT_MAX ? length + 1 : length;
}
