#include "launcher/head/report/hang_report.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/stdio/output.h"

#define TIMEOUT_SECONDS 1.0

enum { MAX_LIST_LENGTH = 400 };

struct state {
    int rank, peer; /* the peer may be -1 */
    char *before, *after;
    int first_alike;  /* the lowest rank on its line */
    bool is_relative; /* that line gives the peer as a distance */
};

static struct {
    const struct job *job;
    const struct placement *placement;
    const struct agent_link *links;
    struct state *states; /* by rank; NULL unless a census is under way */
    int awaited;
    ev_timer timeout;
} hang_report;

static int compare_texts(const struct state *a, const struct state *b)
{
    int order = strcmp(a->before, b->before);
    return order ? order : strcmp(a->after, b->after);
}

static int compare_states(const void *first, const void *second)
{
    const struct state *a = first, *b = second;
    int order = compare_texts(a, b);
    return order                ? order
           : a->peer != b->peer ? (a->peer > b->peer) - (a->peer < b->peer)
                                : a->rank - b->rank;
}

static int compare_lines(const void *first, const void *second)
{
    const struct state *a = first, *b = second;
    return a->first_alike != b->first_alike ? a->first_alike - b->first_alike : a->rank - b->rank;
}

/* The shorter way round the ring of all ranks. */
static int distance_to_peer(const struct state *state)
{
    int size = hang_report.placement->size, distance = (state->peer - state->rank + size) % size;
    return distance > size / 2 ? distance - size : distance;
}

/* These differ at most in their peers. A ring or a halo exchange folds by the distance to them. */
static void fold(struct state *states, int count)
{
    bool is_relative = count > 2;
    int lowest = states[0].rank;
    for (int i = 0; i < count; i++) {
        is_relative &=
            states[i].peer >= 0 && distance_to_peer(&states[i]) == distance_to_peer(states);
        lowest = states[i].rank < lowest ? states[i].rank : lowest;
    }
    for (int i = 0; i < count; i++) {
        bool continues = i > 0 && states[i].peer == states[i - 1].peer;
        states[i].is_relative = is_relative;
        states[i].first_alike = is_relative ? lowest
                                : continues ? states[i - 1].first_alike
                                            : states[i].rank;
    }
}

static void print_line(const struct state *states, int count)
{
    const struct placed_rank *ranks = hang_report.placement->ranks;
    struct buffer line = { 0 };
    buffer_printf(&line, count > 1 ? "ranks " : "rank ");
    int i = 0, host = ranks[states->rank].host;
    for (int last; i < count && buffer_length(&line) < MAX_LIST_LENGTH; i = last + 1) {
        for (last = i; last + 1 < count && states[last + 1].rank == states[last].rank + 1;)
            last++;
        buffer_printf(&line, "%s%d", i ? "," : "", states[i].rank);
        if (last > i)
            buffer_printf(&line, "-%d", states[last].rank);
    }
    if (i < count)
        buffer_printf(&line, " and %d more", count - i);
    for (i = 0; i < count && ranks[states[i].rank].host == host;)
        i++;
    if (i == count)
        buffer_printf(&line, " on %s", hang_report.job->hosts.items[host]->name);
    buffer_printf(&line, ": %s", states->before);
    if (states->is_relative)
        buffer_printf(&line, " rank%+d", distance_to_peer(states));
    else if (states->peer >= 0)
        buffer_printf(&line, " rank %d", states->peer);
    output_message("%s%s", buffer_bytes(&line), states->after);
    buffer_free(&line);
}

void hang_report_finish(void)
{
    struct state *states = hang_report.states;
    if (!states)
        return;
    int size = hang_report.placement->size;
    for (int rank = 0; rank < size; rank++) {
        const struct agent_link *link = &hang_report.links[hang_report.placement->ranks[rank].host];
        const char *guess = link->released ? "exited" : "unknown; the host does not answer";
        if (!states[rank].before)
            states[rank] = (struct state){ rank, -1, alloc_format("%s", guess),
                                           .after = alloc_format("%s", "") };
    }
    qsort(states, (size_t)size, sizeof *states, compare_states);
    for (int first = 0, end = 1; first < size; end++) {
        if (end == size || compare_texts(&states[first], &states[end]) != 0) {
            fold(&states[first], end - first);
            first = end;
        }
    }
    qsort(states, (size_t)size, sizeof *states, compare_lines);
    for (int first = 0, end = 1; first < size; end++) {
        if (end == size || states[first].first_alike != states[end].first_alike) {
            print_line(&states[first], end - first);
            first = end;
        }
    }
    for (int i = 0; i < size; i++) {
        free(states[i].before);
        free(states[i].after);
    }
    free(states);
    hang_report.states = NULL;
    ev_timer_stop(EV_DEFAULT, &hang_report.timeout);
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    hang_report_finish();
}

void hang_report_begin(const struct job *job, const struct placement *placement,
                       struct agent_link *links)
{
    if (hang_report.states)
        return;
    hang_report.job = job;
    hang_report.placement = placement;
    hang_report.links = links;
    hang_report.states = alloc_zeroed((size_t)placement->size, sizeof *hang_report.states);
    hang_report.awaited = 0;
    for (int h = 0; h < job->hosts.count; h++) {
        if (!links[h].channel.is_open)
            continue;
        channel_send(&links[h].channel, CONTROL_ASK_STATES, NULL, 0);
        hang_report.awaited += placement->ranks_on[h];
    }
    ev_timer_init(&hang_report.timeout, on_timeout, TIMEOUT_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &hang_report.timeout);
}

void hang_report_take(int host, struct wire_reader *body)
{
    if (!hang_report.states)
        return;
    for (int rank = 0; rank < hang_report.placement->size; rank++) {
        struct state *state = &hang_report.states[rank];
        if (hang_report.placement->ranks[rank].host != host || state->before)
            continue;
        *state = (struct state){ rank, .before = wire_get_copy(body) };
        uint32_t peer = wire_get_u32(body);
        state->peer = peer < (uint32_t)hang_report.placement->size ? (int)peer : -1;
        state->after = wire_get_copy(body);
        hang_report.awaited--;
    }
    if (hang_report.awaited == 0)
        hang_report_finish();
}
