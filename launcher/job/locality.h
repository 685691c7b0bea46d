/* locality.h - whether a host name means this machine.
 * The machine's addresses and names are read once and cached, since a hostfile can be long. */
#pragma once

#include <stdbool.h>

/* True for one of this machine's addresses, its host name, or a name that /etc/hosts gives to one
 * of its addresses. A name may lack the end of its domain. No name server is asked, because that
 * could block, and because a host's name may be only an alias in ssh's configuration. */
bool locality_is_this_machine(const char *name);
