#include "mpi/tool/pvar.h"

#include <string.h>

#include "common/alloc.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/gpu_stats.h"

#define LEVEL(field) .offset = offsetof(struct engine, field)
#define COUNT(field) .counter = (&engine_counts.field)
#define GPU(path) .counter = (&gpu_stats_counts[GPU_PATH_##path])

static const struct row {
    const char *name, *description;
    const size_t *counter; /* or NULL for a level, which is a size_t at this offset */
    size_t offset;
} rows[] = {
    { "posted_recvq_length", "Receives that wait for a message", LEVEL(matcher.posted.count) },
    { "unexpected_recvq_length", "Messages that wait for a receive",
      LEVEL(matcher.unexpected[MATCH_EXACT].count) },
    { "unexpected_recvq_buffer_size", "Bytes of eager_budget in use", LEVEL(budget.held) },
    { "freed_sends", "Sends that are freed, but not complete", LEVEL(abandoned_sends) },
    { "unexpected_messages", "Messages that came before their receive", COUNT(unexpected) },
    { "rendezvous_sends", "Sends that were not eager", COUNT(rendezvous_sends) },
    { "credit_shortages", "Short sends that lacked credit", COUNT(credit_shortages) },
    { "shm_pulls", "Messages copied with process_vm_readv", COUNT(pulls) },
    { "connections", "Peers that this rank has connected to", COUNT(connections) },
    { "sleeps", "Times that a wait has slept", COUNT(sleeps) },
    [PVAR_GPUS] = { "gpu_ipc_transfers", "Transfers by CUDA IPC", GPU(IPC) },
    { "gpu_staged_transfers", "Transfers through host memory", GPU(STAGED) },
    { "gpu_fabric_transfers", "Transfers by a fabric", GPU(FABRIC) },
    { "gpu_nccl_collectives", "Collectives that NCCL ran", GPU(NCCL) },
};
_Static_assert(COUNT_OF(rows) == PVAR_COUNT, "the categories need the count");

struct pvar_handle {
    MPI_T_pvar_session session;
    const struct row *row;
    bool is_started;
    unsigned long long value;
    size_t counted; /* what the counter was when `value` was brought up to date */
};

static int class_of(const struct row *row)
{
    return row->counter ? MPI_T_PVAR_CLASS_COUNTER : MPI_T_PVAR_CLASS_LEVEL;
}

int pvar_describe(int index, char *name, int *name_length, int *verbosity, int *class,
                  MPI_Datatype *type, MPI_T_enum *values, char *description,
                  int *description_length, int *bind, int *is_read_only, int *is_continuous,
                  int *is_atomic)
{
    if ((unsigned)index >= PVAR_COUNT)
        return MPI_T_ERR_INVALID_INDEX;
    TOOL_PUT_TEXT(rows[index].name, name, name_length);
    TOOL_PUT_TEXT(rows[index].description, description, description_length);
    TOOL_PUT(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    TOOL_PUT(class, class_of(&rows[index]));
    TOOL_PUT(type, MPI_UNSIGNED_LONG_LONG);
    TOOL_PUT(values, MPI_T_ENUM_NULL);
    TOOL_PUT(bind, MPI_T_BIND_NO_OBJECT);
    TOOL_PUT(is_read_only, !rows[index].counter);
    TOOL_PUT(is_continuous, !rows[index].counter);
    TOOL_PUT(is_atomic, rows[index].counter != NULL);
    return MPI_SUCCESS;
}

int pvar_find(const char *name, int class, int *index)
{
    for (int i = 0; i < PVAR_COUNT; i++)
        if (strcmp(name, rows[i].name) == 0 && class == class_of(&rows[i]))
            return tool_count(i, index);
    return MPI_T_ERR_INVALID_NAME;
}

int pvar_open_session(MPI_T_pvar_session *out)
{
    *out = tool_add_handle(TOOL_SESSION, alloc_zeroed(1, 1));
    return MPI_SUCCESS;
}

int pvar_open(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count)
{
    if (!tool_find(session, TOOL_SESSION))
        return MPI_T_ERR_INVALID_SESSION;
    if ((unsigned)index >= PVAR_COUNT)
        return MPI_T_ERR_INVALID_INDEX;
    struct pvar_handle *opened = alloc_zeroed(1, sizeof *opened);
    *opened = (struct pvar_handle){ session, .row = &rows[index] };
    *handle = tool_add_handle(TOOL_PVAR_HANDLE, opened);
    return tool_count(1, count);
}

static int act(enum pvar_action action, MPI_T_pvar_session session, void *handle, void *buffer)
{
    struct pvar_handle *h = tool_find(handle, TOOL_PVAR_HANDLE);
    if (!h || h->session != session)
        return MPI_T_ERR_INVALID_HANDLE;
    if (h->row->counter) {
        h->value += h->is_started ? *h->row->counter - h->counted : 0;
        h->counted = *h->row->counter;
    } else if (action < PVAR_READ) {
        return action <= PVAR_STOP ? MPI_T_ERR_PVAR_NO_STARTSTOP : MPI_T_ERR_PVAR_NO_WRITE;
    } else {
        h->value = runtime_engine ? *(size_t *)((char *)runtime_engine + h->row->offset) : 0;
    }
    if (action <= PVAR_STOP)
        h->is_started = action == PVAR_START;
    if (action == PVAR_READ || action == PVAR_READ_RESET)
        *(unsigned long long *)buffer = h->value;
    if (action == PVAR_RESET || action == PVAR_READ_RESET || action == PVAR_WRITE)
        h->value = action == PVAR_WRITE ? *(const unsigned long long *)buffer : 0;
    if (action == PVAR_CLOSE)
        *(MPI_T_pvar_handle *)buffer = tool_free_handle(handle);
    return MPI_SUCCESS;
}

/* It passes over the handles of other sessions, and those that do not allow the action. */
static void act_on_all(enum pvar_action action, MPI_T_pvar_session session)
{
    MPI_T_pvar_handle handle;
    for (unsigned place = 0; (handle = tool_next_handle(TOOL_PVAR_HANDLE, &place));)
        (void)act(action, session, handle, &handle);
}

int pvar_act(enum pvar_action action, MPI_T_pvar_session session, MPI_T_pvar_handle handle,
             const void *buffer)
{
    if (!tool_find(session, TOOL_SESSION))
        return MPI_T_ERR_INVALID_SESSION;
    if (handle != MPI_T_PVAR_ALL_HANDLES || action > PVAR_RESET)
        return act(action, session, handle, (void *)buffer);
    act_on_all(action, session);
    return MPI_SUCCESS;
}

int pvar_close_session(MPI_T_pvar_session *session)
{
    if (!tool_find(*session, TOOL_SESSION))
        return MPI_T_ERR_INVALID_SESSION;
    act_on_all(PVAR_CLOSE, *session);
    *session = tool_free_handle(*session);
    return MPI_SUCCESS;
}
