#!/usr/bin/env bats
# The suites that run many ranks in one process, over the simulated transport in tests/sim.
load helpers

sim() {
    limited "$BUILD/tests/sim/sim" "$1"
}

@test "simulated: matching, both protocols, flow control and cancelling" { sim engine; }
@test "simulated: making communicators across two jobs" { sim comms; }
@test "simulated: the lines and copies of collectives within a host of up to 192 ranks" { sim outboxes; }

# models.bats runs each algorithm under the sanitizers.
# bats test_tags=unsanitized
@test "simulated: every collective algorithm, at 1 to 1,000 ranks" { sim collectives; }

# The suite above runs these algorithms too, at up to 129 ranks.
# bats test_tags=slow
@test "simulated: the rings and the all-to-all algorithms at 1,000 ranks" {
    sim quadratic_collectives
}
