#include "mpi/engine/credit.h"

#include "common/settings.h"

enum {
    /* More than any link has on its way at once. */
    LARGEST_WINDOW = 4 << 20,
    /* The spare credit suffices for this many windows, such as a halo exchange's 26. */
    GROWN_WINDOWS = 32,
    /* The budget was not shared out with other jobs in mind, so their windows start small. */
    FOREIGN_WINDOW = 32 << 10,
    MOST_POLLS = 1024,
};

void credit_init(struct engine *engine)
{
    struct eager_budget *budget = &engine->budget;
    budget->limit = (size_t)setting_number(SETTING_EAGER_BUDGET);
    budget->spare = budget->limit / 4;
    budget->first_window = min_size(budget->spare / (size_t)engine->procs->count, LARGEST_WINDOW);
}

void credit_reset(struct peer *peer)
{
    struct eager_budget *budget = &peer->engine->budget;
    size_t first = budget->first_window;
    if (proc_is_foreign(peer->engine->procs, peer->index))
        first = min_size(first, FOREIGN_WINDOW);
    budget->spare += peer->credit.window > first ? peer->credit.window - first : 0;
    peer->credit.available = peer->credit.window = first;
    peer->credit.owed = peer->credit.returning = 0;
}

void credit_collect(struct peer *peer, size_t length)
{
    for (int polls = 0; polls < MOST_POLLS && !credit_covers(peer, length); polls++)
        if (!transport_set_poll(&peer->engine->transports))
            break;
}

/* Two ranks may have different settings, so their ideas of the first window may differ. */
bool credit_on_return(struct peer *peer, uint32_t bytes)
{
    peer->credit.available += bytes;
    return peer->credit.available <= (size_t)2 * LARGEST_WINDOW;
}

static bool send_credit(struct peer *peer, struct queued_frame *queued)
{
    struct frame_header header = { FRAME_CREDIT, .credit = peer->credit.returning };
    if (!peer_send(peer, &header, NULL, 0))
        return false;
    peer->credit.returning = 0;
    peer_dequeue(peer, queued);
    return true;
}

/* Whether the budget could take all the windows as well as what it holds. */
static bool has_room_for_windows(const struct eager_budget *budget)
{
    return budget->held <= budget->limit / 2;
}

/* The amount is fixed when the frame is queued, because a busy send must be repeated unchanged.
 * Credit that stays owed is not lost: the peer's next message brings us here again, and returns it
 * if the budget then has room. */
void credit_return(struct peer *peer)
{
    if (!peer->credit.owed || peer->credit.returning ||
        !has_room_for_windows(&peer->engine->budget))
        return;
    peer->credit.returning = (uint32_t)min_size(peer->credit.owed, UINT32_MAX);
    peer->credit.owed -= peer->credit.returning;
    peer_enqueue(peer, &peer->credit.frame, send_credit);
}

/* Doubles the window, and makes it hold a few such messages, as far as the spare credit goes. */
static void grow_window(struct peer *peer, size_t length)
{
    struct eager_budget *budget = &peer->engine->budget;
    size_t wanted = min_size(2 * peer->credit.window + 4 * (length + CREDIT_OVERHEAD),
                             min_size(budget->limit / 4 / GROWN_WINDOWS, LARGEST_WINDOW));
    if (wanted <= peer->credit.window || !has_room_for_windows(budget))
        return;
    size_t growth = min_size(wanted - peer->credit.window, budget->spare);
    budget->spare -= growth;
    peer->credit.window += growth;
    peer->credit.owed += growth;
}

void credit_on_shortage(struct peer *peer, size_t length)
{
    grow_window(peer, length);
    credit_return(peer);
}
