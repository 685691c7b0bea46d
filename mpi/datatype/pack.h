/* pack.h - MPI_Pack, MPI_Unpack, MPI_Pack_size and their _external forms.
 * `representation` is NULL for the native one, and must otherwise be "external32". Natively packed
 * data is exactly what a message carries, with no header. Each function returns an error class. */
#pragma once

#include "mpi/datatype/data.h"

/* Packs at `*position` in a buffer of `room` bytes, and advances the position. */
int pack_data(const char *representation, struct data from, void *into, MPI_Count room,
              MPI_Count *position);
/* Unpacks from `*position` in a buffer of `length` bytes, and advances the position. */
int pack_unpack_data(const char *representation, const void *from, MPI_Count length,
                     MPI_Count *position, struct data into);
/* Outputs the exact packed size. */
int pack_size(const char *representation, MPI_Count count, const struct datatype *type,
              MPI_Count *size);
