/* mapping.h - which host each rank is on, in the form of PMI-1's key PMI_process_mapping.
 * The text is "(vector,(first host,host count,ranks on each),...)", and the pattern repeats until
 * all ranks are placed. So "(vector,(0,2,3))" means the hosts 0,0,0,1,1,1,0,0,0... A regular job's
 * mapping is short whatever its size, which is why the launch message uses this form too. */
#pragma once

#define MAPPING_KEY "PMI_process_mapping"
/* Muster's mpirun also stores the mapping under this key, and leaves MAPPING_KEY out when the text
 * is longer than other libraries have room for. */
#define MAPPING_LONG_KEY "muster-mapping"
/* Some MPI libraries read a value into a buffer of this size, whatever limit they are told. A
 * longer mapping is also left out of the launch message, and fetched by the hosts that need it. */
enum { MAPPING_SHORT_LENGTH = 960 };

/* The caller frees the result. */
char *mapping_encode(const int *host_of, int size);
/* The same, but it spells out every repetition, without which Intel MPI crashes. */
char *mapping_encode_in_full(const int *host_of, int size);
/* Fills host_of[0..size). Returns 0 or -EPROTO. */
int mapping_decode(const char *text, int size, int *host_of);
