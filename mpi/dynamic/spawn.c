#include "mpi/dynamic/spawn.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/lifetime.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/info.h"
#include "mpi/core/runtime.h"
#include "mpi/dynamic/port.h"
#include "mpi/dynamic/port_name.h"
#include "mpi/engine/progress.h"

/* Another thread's call to the launcher may take the answer that a sleep is waiting for. */
enum { LAUNCHER_SLEEP_MS = 100 };

static MPI_Comm parent;
static bool is_launching; /* the launcher takes one spawn at a time from a process's threads */

static int describe_program(const char *command, char *argv[], int size, MPI_Info handle,
                            struct pmi_program *out)
{
    const struct info *hints = handle_find(handle, HANDLE_INFO);
    if (!hints && handle != MPI_INFO_NULL)
        return object_invalid_handle(handle, HANDLE_INFO, "info");
    if (!command || size < 0)
        return error_set(MPI_ERR_ARG, "a command is a null pointer, or its maxprocs is negative");
    out->rank_count = size;
    strings_add(&out->argv, command);
    for (; argv && *argv; argv++)
        strings_add(&out->argv, *argv);
    char key[MPI_MAX_INFO_KEY];
    for (int i = 0; hints && info_get_key(hints, i, key) == MPI_SUCCESS; i++) {
        strings_add(&out->hints, key);
        strings_add(&out->hints, info_value(hints, key));
    }
    return MPI_SUCCESS;
}

static int launch(const struct pmi_program *programs, int count, const char *port, int started[])
{
    struct cause cause;
    while (is_launching)
        progress_await(runtime_engine, -1, LAUNCHER_SLEEP_MS);
    is_launching = true;
    int rc = pmi_client_spawn_begin(programs, count, port, &cause);
    if (rc == 0)
        while ((rc = pmi_client_spawn_end(started, &cause)) == -EAGAIN)
            progress_await(runtime_engine, pmi_client_fd(), LAUNCHER_SLEEP_MS);
    is_launching = false;
    return rc < 0 ? error_set(MPI_ERR_SPAWN, "%s", cause.text) : MPI_SUCCESS;
}

/* `counts` gets how many ranks each program asked for, and then how many each has got. */
static int start_job(int count, char *commands[], char **argvs[], const int sizes[],
                     const MPI_Info hints[], char *port, int counts[])
{
    struct pmi_program *programs = alloc_zeroed((size_t)count, sizeof *programs);
    int rc = MPI_SUCCESS;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++)
        rc = describe_program(commands[i], argvs ? argvs[i] : NULL, counts[i] = sizes[i], hints[i],
                              &programs[i]);
    if (rc == MPI_SUCCESS)
        rc = port_open(port) ? MPI_ERR_SPAWN : launch(programs, count, port, counts + count);
    for (int i = 0; i < count; i++) {
        strings_free(&programs[i].argv);
        strings_free(&programs[i].hints);
    }
    free(programs);
    return rc;
}

int spawn_multiple(int count, char *commands[], char **argvs[], const int sizes[],
                   const MPI_Info hints[], int root, struct comm *comm, struct comm **out,
                   int errors[])
{
    int rc = comm_check_inter(comm, false);
    if (rc != MPI_SUCCESS)
        return rc;
    bool is_root = comm->local.rank == root;
    if (is_root && (count < 1 || !commands || !sizes || !hints))
        rc = error_set(MPI_ERR_ARG, "there is no command, or an array is a null pointer");
    if ((rc = coll_propagate_error(comm, rc)) ||
        (rc = COLL_RUN(comm, coll_plan_bcast, data_of_bytes(&count, sizeof count), root)))
        return rc;
    char port[PORT_NAME_SIZE] = "";
    size_t length = 2 * (size_t)count * sizeof(int);
    int *counts = alloc_zeroed(1, length);
    int error = is_root ? start_job(count, commands, argvs, sizes, hints, port, counts) : 0;
    if (!(rc = COLL_RUN(comm, coll_plan_bcast, data_of_bytes(counts, length), root)) &&
        !(rc = coll_propagate_error(comm, error)) &&
        port_meet(true, port, MPI_INFO_NULL, root, comm, out))
        rc = MPI_ERR_SPAWN;
    if (*port)
        (void)port_close(port); /* it is open */
    for (int i = 0; errors && (!rc || rc == MPI_ERR_SPAWN) && i < count; i++)
        for (int rank = 0; rank < counts[i]; rank++)
            *errors++ = rc || rank >= counts[count + i]
                            ? abi_values.code_for_callback(MPI_ERR_SPAWN)
                            : MPI_SUCCESS;
    free(counts);
    return rc;
}

int spawn_one(const char *command, char *argv[], int size, MPI_Info hints, int root,
              struct comm *comm, struct comm **out, int errors[])
{
    return spawn_multiple(1, (char **)&command, &argv, &size, &hints, root, comm, out, errors);
}

int spawn_connect_to_parent(const char *port)
{
    struct comm *comm;
    int rc = port_meet(false, port, MPI_INFO_NULL, 0, comm_world(), &comm);
    if (rc == MPI_SUCCESS) {
        comm->object.name = "MPI_COMM_PARENT";
        parent = object_publish(comm);
    }
    return rc;
}

int spawn_get_parent(MPI_Comm *out)
{
    *out = handle_find(parent, HANDLE_COMM) ? parent : MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Published names */

int spawn_publish_name(const char *service, const char *port)
{
    struct cause cause;
    return pmi_client_publish(service, port, &cause) < 0
               ? error_set(MPI_ERR_SERVICE, "%s", cause.text)
               : MPI_SUCCESS;
}

int spawn_look_up_name(const char *service, char *port)
{
    struct cause cause;
    return pmi_client_look_up(service, port, (size_t)abi_values.max_port_name, &cause) < 0
               ? error_set(MPI_ERR_NAME, "%s", cause.text)
               : MPI_SUCCESS;
}

int spawn_unpublish_name(const char *service)
{
    struct cause cause;
    return pmi_client_unpublish(service, &cause) < 0 ? error_set(MPI_ERR_SERVICE, "%s", cause.text)
                                                     : MPI_SUCCESS;
}
