/* retry.h - how each of a peer's addresses has fared, when to give up, and what to say then. */
#pragma once

#include "transport/tcp/address.h"

/* Failures that have no errno. */
enum { ROUTE_NO_ANSWER = -1, ROUTE_WRONG_ANSWER = -2 };

struct retry {
    struct tcp_address listing;
    int tried;   /* the addresses from here on have had no attempt yet */
    int seconds; /* spent trying with no sign of the peer */
    struct {
        bool is_busy; /* an attempt is under way */
        int error;    /* of the latest that failed */
        int refusals; /* in a row */
    } each[TCP_ADDRESS_MAX_IPS];
};

void retry_note_failure(struct retry *routes, int address, int error);
/* True a little after host_timeout, or once every address has refused outright, and again. */
bool retry_is_hopeless(const struct retry *routes);
/* Names the port, each address with its error, and the remedy, in under 400 bytes. */
void retry_explain(const struct retry *routes, struct cause *cause);
