#!/usr/bin/env bats
load helpers

unit() {
    cd "$SOURCE/tests" && limited "$BUILD/tests/unit/$1"
}

@test "unit: buffers, the wire encoding, ids, the process table, CPU quotas, settings and the listener" { unit common; }
@test "unit: the PMI-1 server, the store and the process mapping" { unit pmi; }
@test "unit: hostfiles, the use of srun, GPU placement and an agent's jobs" { unit job; }
@test "unit: a channel loses and repeats no frame, wherever its stream is cut" { unit channel; }
@test "unit: sysfs gives the topology that hwloc gives" { unit topology; }
@test "unit: the TCP transport, its handshake and its addresses" { unit tcp; }
@test "unit: the head runs one attempt after another, and its writer reports failures" { unit head; }
