/* port_name.h - the name of a port, which has all that a client needs to find it and to be let in:
 *
 *     muster/SECRET/HOST-KEY/TCP-PORT/ADDRESS/ADDRESS...
 *
 * The secret is the two tokens of a TCP address (transport/tcp/address.h), in hexadecimal. */
#pragma once

#include "transport/tcp/address.h"

enum { PORT_NAME_SIZE = 256 }; /* with the NUL; this is MPICH's limit, which is the lowest */

/* Leaves out the addresses that do not fit, but never the last, which is loopback's. */
void port_name_format(const struct tcp_address *address, uint64_t host_key,
                      char out[PORT_NAME_SIZE]);
/* Returns false if the name is malformed. */
bool port_name_parse(const char *name, struct tcp_address *address, uint64_t *host_key);
