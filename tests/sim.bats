#!/usr/bin/env bats
# The suites that run many ranks in one process, over the simulated transport in tests/sim.
load helpers

sim() {
    limited "$BUILD/tests/sim/sim" "$1"
}

@test "simulated: matching, both protocols, flow control and cancelling" { sim engine; }
@test "simulated: making communicators across two jobs" { sim comms; }
