#include "mpi/io/file_hints.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/core/hints.h"
#include "mpi/io/two_phase.h"

/* A host has one aggregator, but a job of few hosts has this many in all, to share the copying. */
enum { FEWEST_AGGREGATORS = 8 };

int file_hints_set(struct file *file, const struct info *given)
{
    static const char *const keys[] = { "cb_buffer_size", "cb_block_size", "cb_nodes" };
    enum { FORBIDS = HINT_COUNT, SUITS, COUNT };
    file_await_transfers(file);
    struct comm *comm = file->comm;
    const struct hierarchy *hierarchy = hierarchy_of(comm, &comm->local);
    size_t ranks = (size_t)comm->local.size;
    size_t hosts = hierarchy_spans_hosts(comm) ? ranks : 1;
    hosts = hierarchy ? (size_t)hierarchy->leaders.size : hosts;
    const size_t usual[] = { hosts > 1 ? 16 << 20 : 1 << 20, 1 << 20,
                             hosts > FEWEST_AGGREGATORS ? hosts : FEWEST_AGGREGATORS };
    const size_t most[] = { 256 << 20, 256 << 20, ranks };

    const struct datatype *type = file->view.stored_filetype;
    long values[COUNT] = { 0 }; /* for those that are not given */
    values[SUITS] =
        type->size && !type->dense && !(type->contiguous && type->size >= TWO_PHASE_LONG_WRITE);
    (void)text_to_long(info_value(given, "striping_unit"), 1, LONG_MAX, &values[HINT_BLOCK_SIZE]);
    for (int i = 0; i < HINT_COUNT; i++)
        (void)text_to_long(info_value(given, keys[i]), 1, LONG_MAX, &values[i]);
    const char *buffering = info_value(given, "collective_buffering");
    const char *change = file->forbids_two_phase ? "true" : "false";
    values[FORBIDS] = file->forbids_two_phase != (buffering && strcmp(buffering, change) == 0);
    int rc =
        COLL_RUN(comm, coll_plan_allreduce, MPI_IN_PLACE,
                 data_of(values, COUNT, datatype_of(MPI_LONG)), handle_find(MPI_MAX, HANDLE_OP));
    if (rc != MPI_SUCCESS)
        return rc;
    for (int i = 0; i < HINT_COUNT; i++) {
        if (values[i] || !file->hints[i])
            file->hints[i] = min_size(values[i] ? (size_t)values[i] : usual[i], most[i]);
        info_put(file->object.hints, keys[i], "%zu", file->hints[i]);
    }
    file->forbids_two_phase = values[FORBIDS];
    hints_record(file, "collective_buffering", file->forbids_two_phase ? "false" : "true");
    file->may_use_two_phase = values[SUITS] && ranks > 1 && !file->forbids_two_phase;

    const char *style = info_value(given, "access_style");
    bool is_random = style && strstr(style, "random");
    if ((is_random || (style && strstr(style, "sequential") && !strstr(style, "reverse"))) &&
        posix_fadvise(file->fd, 0, 0, is_random ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL) == 0)
        hints_record(file, "access_style", is_random ? "random" : "sequential");
    return MPI_SUCCESS;
}

mode_t file_hints_permissions(struct file *file, const struct info *given)
{
    const char *text = info_value(given, "file_perm");
    char *end;
    unsigned long bits = text && *text ? strtoul(text, &end, 8) : ULONG_MAX;
    if (bits > 0777 || *end || !(file->mode & MPI_MODE_CREATE))
        return 0666;
    hints_record(file, "file_perm", text);
    return (mode_t)bits;
}
