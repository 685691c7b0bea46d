/* host_network.h - what an agent says about its host's network in CONTROL_HELLO, so that the head
 * can tell frameworks where to find rank 0 without another round trip. */
#pragma once

#include "common/netaddr.h"
#include "common/wire.h"

/* JAX can put its coordinator only at one of these ports. */
enum { JAX_FIRST_PORT = 61440, JAX_PORT_COUNT = 4096 };

struct host_network {
    struct netaddr_interface *interfaces;
    int interface_count;
    uint16_t free_port; /* a TCP port that was unused at the time; or 0 if none was found */
    uint16_t jax_port;  /* another, which no other job is given while the agent lives */
};

/* In the agent, once. A fork of the head leaves out the interfaces, since most such jobs span no
 * hosts, and the head can list them itself. It never fails, since most jobs use none of this. */
void host_network_describe(bool with_interfaces, struct buffer *out);
/* Call host_network_free even if the reader fails. */
void host_network_decode(struct wire_reader *in, struct host_network *out);
void host_network_free(struct host_network *network);
