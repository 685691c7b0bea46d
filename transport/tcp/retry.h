/* retry.h - the timing of an outgoing connection: when to try each of the peer's addresses, when to
 * give up, and what to tell the user then.
 *
 * The addresses are started RETRY_NEXT_ADDRESS_MS apart. After that, each one that has failed is
 * tried again every RETRY_PERIOD_MS, which rides out a short outage or a flood at the peer's port.
 *
 * Time is counted in ticks and is not read from a clock. So a spell in which this process was
 * stopped counts as one tick and cannot cause a timeout. */
#pragma once

#include "common/connect_race.h"
#include "common/message.h"

enum { RETRY_NEXT_ADDRESS_MS = 250, RETRY_PERIOD_MS = 1000 };

/* It starts as all zeros. */
struct retry {
    int since_round_ms; /* since failed addresses were last tried again */
    int silent_seconds; /* spent with no sign of the peer's host */
};

/* Lets `elapsed_ms` pass: starts the next address, or times out attempts and restarts those that
 * have failed. Returns false when it is time to give up. Unless this time `counts`, silence
 * brings that no nearer. */
bool retry_tick(struct retry *retry, struct connect_race *race, int elapsed_ms, bool counts);
/* True a little after host_timeout, or once every address has refused twice in a row. */
bool retry_is_hopeless(const struct retry *retry, const struct connect_race *race);
/* Names the port, each address with its error, and the remedy, in under 400 bytes. */
void retry_explain(const struct connect_race *race, struct cause *cause);
