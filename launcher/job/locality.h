/* locality.h - whether a host name means this machine. */
#pragma once

#include <stdbool.h>

/* It does if it is one of this machine's addresses, or its name, or a name that /etc/hosts gives
 * one of its addresses; a name may lack the end of its domain. No name server is asked: that could
 * block, and a host's name need not be one that it knows. */
bool locality_is_this_machine(const char *name);
