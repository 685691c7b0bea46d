#include "mpi/engine/address_wait.h"

#include "mpi/core/lock.h"
#include "pmi/client.h"

void address_wait_begin(struct peer *peer)
{
    struct transport_set *set = &peer->engine->transports;
    if (peer->address == PEER_NOT_AWAITING)
        list_append(&set->awaiting_address, &peer->in_awaiting);
    peer->address = PEER_AWAITING;
    set->launcher_fd = pmi_client_fd();
    lock_wake_sleepers(); /* A thread that is asleep must now watch that too. */
}

/* One poll takes one peer, so that thousands of them do not hold up other messages. */
bool address_wait_poll(struct engine *engine)
{
    struct transport_set *set = &engine->transports;
    if (!(set->may_have_address = set->may_have_address || pmi_client_has_fetched()))
        return false;
    struct peer *peer = CONTAINER_OF(set->awaiting_address.first, struct peer, in_awaiting);
    peer->address = PEER_ASKING_AGAIN;
    if (!set->peers_may_exit)
        peer_connect(peer);
    if ((set->may_have_address = peer->address != PEER_AWAITING)) {
        peer->address = PEER_NOT_AWAITING;
        list_remove(&set->awaiting_address, &peer->in_awaiting);
    }
    return true;
}
