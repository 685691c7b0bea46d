#include "mpi/engine/engine.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/rendezvous.h"
#include "mpi/engine/unexpected.h"

struct engine_counts engine_counts;

static void on_link_failed(struct transport_user *user, int peer, const char *why)
{
    struct engine *engine = engine_of_user(user);
    if (!foreign_on_failure(peer_get(engine, peer), why) &&
        !finalize_query_excuses_failure(peer_get(engine, peer)))
        transport_set_note_loss(&engine->transports, peer, why);
}

struct engine *engine_create(struct proc_table *procs)
{
    struct engine *engine = alloc_zeroed(1, sizeof *engine);
    engine->procs = procs;
    engine->user = (struct transport_user){ .procs = procs,
                                            .frame = protocol_on_frame,
                                            .transfer_done = rendezvous_on_transfer_done,
                                            .holding = progress_thread_watch_burst,
                                            .failed = on_link_failed };
    engine->transports.user = &engine->user;
    match_init(&engine->matcher, unexpected_on_drop);
    credit_init(engine);
    engine->pack_buffer = alloc_resize(NULL, 1, TRANSPORT_MAX_FRAME);
    engine->uses_gpu_ipc = setting_is_on(SETTING_GPU_IPC);
    engine->spin_ns = setting_number(SETTING_SPIN_US) * 1000;
    return engine;
}

void engine_destroy(struct engine *engine)
{
    ASSERT(!engine->progress_thread.is_running);
    peer_drop_all_queues(engine);
    transport_set_close(&engine->transports);
    unexpected_end_prefetches(engine);
    match_free(&engine->matcher);
    p2p_request_free_pool(engine);
    idmap_free(&engine->rendezvous);
    peer_free_all(engine);
    foreign_free_all(engine);
    free(engine->pack_buffer);
    proc_table_destroy(engine->procs);
    free(engine);
}
