/* mapping.h - which host each rank is on, as the value of PMI_process_mapping:
 * "(vector,(first host,host count,ranks on each),...)", repeated until all ranks are placed. */
#pragma once

#define MAPPING_KEY "PMI_process_mapping"
/* Where Muster's mpirun puts one that is longer than other clients have room for. */
#define MAPPING_LONG_KEY "muster-mapping"

/* The caller frees the result. */
char *mapping_encode(const int *host_of, int size);
/* The same, without relying on repetition. Intel MPI crashes on any other. */
char *mapping_encode_in_full(const int *host_of, int size);
/* Fills host_of[0..size). Returns 0 or -EPROTO. */
int mapping_decode(const char *text, int size, int *host_of);
