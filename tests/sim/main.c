/* main.c - runs the suite that its argument names. */
#include <stdio.h>
#include <string.h>

#include "mpi/comm/group.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/op.h"
#include "mpi/engine/request.h"
#include "tests/sim/suites.h"

static const struct {
    const char *name;
    int (*run)(void);
} suites[] = {
    { "outboxes", run_outbox_tests },
    { "comms", run_comm_tests },
    { "collectives", run_collective_tests },
    { "quadratic_collectives", run_quadratic_collective_tests },
    { "engine", run_engine_tests },
};

int main(int argc, char **argv)
{
    lock_enter();
    /* All ranks share the predefined objects, and the table of handles. */
    datatype_predefine_all();
    op_predefine_all();
    group_predefine();
    request_predefine(NULL);
    runtime_state.is_running = true;
    for (size_t i = 0; argc == 2 && i < COUNT_OF(suites); i++)
        if (strcmp(argv[1], suites[i].name) == 0)
            return suites[i].run() != 0;
    fprintf(stderr, "Usage: %s SUITE, as tests/sim.bats names them\n", argv[0]);
    return 2;
}
