#include "launcher/head/report/hang_report.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/report/rank_label.h"

/* How long the agents have to answer. */
#define TIMEOUT_SECONDS 2.0

enum { MOST_PIDS = 8 }; /* on one line */

/* What one rank is doing: some text, then perhaps a peer, then more text. */
struct state {
    int rank;
    int peer_rank; /* or -1 */
    char *before, *after;
    int pid;          /* or 0 */
    int line_key;     /* its peer, or the distance to that */
    int first_alike;  /* the lowest rank on its line */
    bool is_relative; /* That line gives the peer as a distance, as in "rank+1". */
};

struct hang_report {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct output *output;
    struct stack_report *stacks;
    struct state *states; /* by rank; NULL unless a report is under way */
    int awaited;          /* ranks whose state may yet arrive */
    ev_timer timeout;
};

static int compare_texts(const void *first, const void *second)
{
    const struct state *a = first, *b = second;
    int order = strcmp(a->before, b->before);
    return order ? order : strcmp(a->after, b->after);
}

static int compare_keys(const void *first, const void *second)
{
    const struct state *a = first, *b = second;
    return a->line_key != b->line_key ? a->line_key - b->line_key : a->rank - b->rank;
}

static int compare_lines(const void *first, const void *second)
{
    const struct state *a = first, *b = second;
    return a->first_alike != b->first_alike ? a->first_alike - b->first_alike : a->rank - b->rank;
}

/* The distance is taken the shorter way round the ring of all `size` ranks. */
static int distance_to_peer(const struct state *state, int size)
{
    int distance = (state->peer_rank - state->rank + size) % size;
    return distance > size / 2 ? distance - size : distance;
}

/* Gives one line to each peer or to each distance, and returns the count of lines. */
static int group(struct state *states, int count, int size, bool is_relative)
{
    for (struct state *state = states; state < states + count; state++) {
        state->is_relative = is_relative;
        state->line_key = is_relative ? distance_to_peer(state, size) : state->peer_rank;
    }
    int lines = 0;
    qsort(states, (size_t)count, sizeof *states, compare_keys);
    for (int i = 0; i < count; i++) {
        bool continues = i > 0 && states[i].line_key == states[i - 1].line_key;
        states[i].first_alike = continues ? states[i - 1].first_alike : states[i].rank;
        lines += !continues;
    }
    return lines;
}

/* Assigns lines to states that differ at most in their peers. Each peer gets a line, unless going
 * by distance takes far fewer, as in a ring or a halo exchange. */
static void assign_lines(struct state *states, int count, int size)
{
    int by_peer = group(states, count, size, false);
    if (by_peer > 2 && states->peer_rank >= 0 && 2 * group(states, count, size, true) > by_peer)
        group(states, count, size, false);
}

/* Appends the first ranks' pids, as in " (pids 71, 72 on a; 80 on b; ...)". */
static void print_pids(const struct hang_report *report, const struct state *states, int count,
                       bool names_hosts, struct buffer *line)
{
    const struct placed_rank *ranks = report->placement->ranks;
    int shown = min_int(count, MOST_PIDS);
    buffer_printf(line, count > 1 ? " (pids " : " (pid ");
    for (int i = 0; i < shown; i++) {
        int host = ranks[states[i].rank].host;
        bool ends_host = names_hosts && (i + 1 == shown || ranks[states[i + 1].rank].host != host);
        buffer_printf(line, "%d%s%s%s", states[i].pid, ends_host ? " on " : "",
                      ends_host ? report->job->hosts.items[host]->name : "",
                      i + 1 == count ? ""
                      : ends_host    ? "; "
                                     : ", ");
    }
    buffer_printf(line, "%s)", shown < count ? "..." : "");
}

/* Prints a line such as "ranks 0-3,8 on a: waiting in ...". The states are sorted by rank. */
static void print_line(const struct hang_report *report, const struct state *states, int count)
{
    struct buffer line = { 0 };
    bool is_one_host = rank_label_print(report->job, report->placement, &states->rank,
                                        sizeof *states, count, &line);
    buffer_printf(&line, ": %s", states->before);
    if (states->is_relative)
        buffer_printf(&line, " rank%+d", distance_to_peer(states, report->placement->size));
    else if (states->peer_rank >= 0)
        buffer_printf(&line, " rank %d", states->peer_rank);
    buffer_printf(&line, "%s", states->after);
    if (states->pid)
        print_pids(report, states, count, !is_one_host, &line);
    output_message(report->output, "%s", buffer_bytes(&line));
    buffer_free(&line);
}

static void drop_states(struct hang_report *report)
{
    for (int i = 0; report->states && i < report->placement->size; i++) {
        free(report->states[i].before);
        free(report->states[i].after);
    }
    free(report->states);
    report->states = NULL;
    ev_timer_stop(EV_DEFAULT, &report->timeout);
}

void hang_report_finish(struct hang_report *report)
{
    struct state *states = report->states;
    if (!states)
        return;
    int size = report->placement->size;
    for (int rank = 0; rank < size; rank++) {
        const struct agent_link *link = &report->links[report->placement->ranks[rank].host];
        const char *guess = link->released ? "exited" : "unknown; the host does not answer";
        if (!states[rank].before)
            states[rank] = (struct state){ rank, -1, alloc_format("%s", guess),
                                           .after = alloc_format("%s", "") };
    }
    qsort(states, (size_t)size, sizeof *states, compare_texts);
    for (int first = 0, end = 1; first < size; end++) {
        if (end == size || compare_texts(&states[first], &states[end]) != 0) {
            assign_lines(&states[first], end - first, size);
            first = end;
        }
    }
    qsort(states, (size_t)size, sizeof *states, compare_lines);
    for (int first = 0, end = 1; first < size; end++) {
        if (end == size || states[first].first_alike != states[end].first_alike) {
            print_line(report, &states[first], end - first);
            first = end;
        }
    }
    drop_states(report);
    stack_report_begin(report->stacks);
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    hang_report_finish(CONTAINER_OF(timer, struct hang_report, timeout));
}

struct hang_report *hang_report_create(const struct job *job, const struct placement *placement,
                                       struct agent_link *links, struct output *output,
                                       struct stack_report *stacks)
{
    struct hang_report *report = alloc_zeroed(1, sizeof *report);
    *report = (struct hang_report){
        .job = job, .placement = placement, .links = links, .output = output, .stacks = stacks
    };
    return report;
}

void hang_report_destroy(struct hang_report *report)
{
    if (report)
        drop_states(report);
    free(report);
}

void hang_report_begin(struct hang_report *report)
{
    const struct placement *placement = report->placement;
    struct agent_link *links = report->links;
    if (report->states)
        return;
    report->states = alloc_zeroed((size_t)placement->size, sizeof *report->states);
    report->awaited = 0;
    for (int h = 0; h < report->job->hosts.count; h++) {
        if (!links[h].channel.is_open)
            continue;
        channel_send(&links[h].channel, CONTROL_ASK_STATES, NULL, 0);
        report->awaited += placement->ranks_on[h];
    }
    ev_timer_init(&report->timeout, on_timeout, TIMEOUT_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &report->timeout);
}

bool hang_report_is_pending(const struct hang_report *report)
{
    return report && (report->states || stack_report_is_pending(report->stacks));
}

void hang_report_take(struct hang_report *report, int host, struct wire_reader *body)
{
    if (!report->states)
        return;
    PLACEMENT_EACH_ON (rank, report->placement, host) {
        struct state *state = &report->states[rank];
        if (state->before)
            continue;
        *state = (struct state){ rank, .pid = (int)wire_get_u32(body) };
        state->before = wire_get_copy(body);
        uint32_t peer = wire_get_u32(body);
        state->peer_rank = peer < (uint32_t)report->placement->size ? (int)peer : -1;
        state->after = wire_get_copy(body);
        report->awaited--;
    }
    if (report->awaited == 0)
        hang_report_finish(report);
}
