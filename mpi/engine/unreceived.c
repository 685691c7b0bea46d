#include "mpi/engine/unreceived.h"

#include <stdio.h>

#include "mpi/engine/wait_state.h"

/* It is static because handle_each passes no context. */
static struct search {
    const struct engine *engine;
    int awaited_rank;
    struct envelope awaited;
    size_t count;
    const struct unexpected_message *best;
    const struct comm *comm; /* that of `best` */
} search;

static bool is_awaited(const struct unexpected_message *message)
{
    return proc_name_of(search.engine->procs, message->peer).rank == search.awaited_rank;
}

static int likeness(const struct unexpected_message *message)
{
    return 2 * is_awaited(message) + (message->envelope.context == search.awaited.context) +
           (message->envelope.tag == search.awaited.tag);
}

static void consider_comm(void *object)
{
    const struct comm *comm = object;
    const struct matcher *matcher = &search.engine->matcher;
    for (const struct unexpected_message *message =
             match_oldest_unexpected(matcher, comm->context + SUBCONTEXT_P2P);
         message; message = match_next_in_context(message), search.count++) {
        if (!search.best || likeness(message) > likeness(search.best)) {
            search.best = message;
            search.comm = comm;
        }
    }
}

void unreceived_describe(const struct engine *engine, int awaited_rank,
                         const struct envelope *awaited, char *out, size_t size)
{
    search = (struct search){ engine, awaited_rank, .awaited = *awaited };
    handle_each(HANDLE_COMM, consider_comm);
    *out = '\0';
    if (!search.best)
        return;
    struct buffer text = { 0 };
    /* "That rank" lets mpirun merge the lines of ranks that each wait for a neighbour. */
    buffer_printf(&text, "; it has an unreceived message from %s, tag %d",
                  is_awaited(search.best) ? "that rank"
                                          : proc_label_of(engine->procs, search.best->peer).text,
                  search.best->envelope.tag);
    wait_state_print_comm(search.comm, &text);
    if (search.count > 1)
        buffer_printf(&text, ", and %zu more", search.count - 1);
    snprintf(out, size, "%s", buffer_bytes(&text));
    buffer_free(&text);
}
