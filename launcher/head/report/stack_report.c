#include "launcher/head/report/stack_report.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/report/rank_label.h"

#define LIMIT_NS (7 * NS_PER_SECOND) /* which is above the agents' own */
#define CHECK_SECONDS 0.05

enum { MAX_CRASHES = 3 };

/* One stack of one rank. */
struct entry {
    char *text; /* a heading, and a line for each frame */
    int rank;
    int64_t order; /* of the first entry with this text: by thread, and then by rank */
};

struct stack_report {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct output *output;
    struct buffer live, crashes; /* arrays of struct entry */
    bool *is_awaited;            /* by host */
    int64_t asked_at;
    ev_timer check; /* active while running ranks' stacks are pending */
};

static int compare_texts(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    int order = strcmp(a->text, b->text);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static int compare_orders(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order) : a->rank - b->rank;
}

/* The entries have one text, and are sorted by rank. Several may be of one rank. */
static void print_stack(const struct stack_report *report, const struct entry *entries, int count)
{
    struct buffer who = { 0 };
    rank_label_print(report->job, report->placement, &entries->rank, sizeof *entries, count, &who);
    char *rest = entries->text;
    output_message(report->output, "%s: %s", buffer_bytes(&who), strsep(&rest, "\n"));
    while (rest)
        output_message(report->output, "    %s", strsep(&rest, "\n"));
    buffer_free(&who);
}

static void drop_entries(struct buffer *list)
{
    struct entry *entries = (struct entry *)buffer_bytes(list);
    for (size_t i = 0; i < buffer_length(list) / sizeof *entries; i++) {
        free(entries[i].text);
        entries[i].text = NULL;
    }
    buffer_free(list);
}

/* Prints the first `most` stacks, and that of `wanted_rank`. It empties the list. */
static void print_folded(struct stack_report *report, struct buffer *list, int most,
                         int wanted_rank)
{
    if (!buffer_length(list))
        return;
    struct entry *entries = (struct entry *)buffer_bytes(list);
    int count = (int)(buffer_length(list) / sizeof *entries), left_out = 0;
    qsort(entries, (size_t)count, sizeof *entries, compare_texts);
    for (int i = 1; i < count; i++)
        if (strcmp(entries[i].text, entries[i - 1].text) == 0)
            entries[i].order = entries[i - 1].order;
    qsort(entries, (size_t)count, sizeof *entries, compare_orders);
    for (int first = 0, end = 0; first < count; first = end) {
        bool is_shown = most-- > 0;
        for (; end < count && entries[end].order == entries[first].order; end++)
            is_shown |= entries[end].rank == wanted_rank;
        if (is_shown)
            print_stack(report, &entries[first], end - first);
        else
            left_out += end - first;
    }
    if (left_out)
        output_message(report->output, "%d more rank%s crashed in other places", left_out,
                       left_out == 1 ? "" : "s");
    drop_entries(list);
}

/* Names come from the program's files, and must not drive the user's terminal. */
static void add_entry(struct buffer *list, int rank, int thread, const char *text)
{
    struct entry entry = { alloc_format("%s", text), rank, (int64_t)thread << 32 | rank };
    for (char *letter = entry.text; *letter; letter++)
        if (iscntrl((unsigned char)*letter) && *letter != '\n')
            *letter = '?';
    buffer_append(list, &entry, sizeof entry);
}

/* A host whose ranks have all ended has no stacks. */
static bool is_silent(const struct stack_report *report, int host)
{
    return report->is_awaited[host] && !report->links[host].is_done;
}

static void print_live(struct stack_report *report)
{
    for (int h = 0; h < report->job->hosts.count; h++) {
        if (is_silent(report, h))
            PLACEMENT_EACH_ON (rank, report->placement, h)
                add_entry(&report->live, rank, 0, "no stack, since the host does not answer");
        report->is_awaited[h] = false;
    }
    ev_timer_stop(EV_DEFAULT, &report->check);
    print_folded(report, &report->live, INT_MAX, -1);
}

/* A timer also notices a host that is lost meanwhile. */
static void on_check(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct stack_report *report = CONTAINER_OF(timer, struct stack_report, check);
    for (int h = 0; h < report->job->hosts.count && now_ns() - report->asked_at < LIMIT_NS; h++)
        if (is_silent(report, h) && report->links[h].channel.is_open)
            return;
    print_live(report);
}

struct stack_report *stack_report_create(const struct job *job, const struct placement *placement,
                                         struct agent_link *links, struct output *output)
{
    struct stack_report *report = alloc_zeroed(1, sizeof *report);
    *report = (struct stack_report){
        .job = job, .placement = placement, .links = links, .output = output
    };
    report->is_awaited = alloc_zeroed((size_t)job->hosts.count, sizeof(bool));
    ev_timer_init(&report->check, on_check, CHECK_SECONDS, CHECK_SECONDS);
    return report;
}

void stack_report_destroy(struct stack_report *report)
{
    if (!report)
        return;
    ev_timer_stop(EV_DEFAULT, &report->check);
    drop_entries(&report->live);
    drop_entries(&report->crashes);
    free(report->is_awaited);
    free(report);
}

void stack_report_begin(struct stack_report *report)
{
    if (!report->job->gets_stacks || stack_report_is_pending(report))
        return;
    for (int h = 0; h < report->job->hosts.count; h++)
        if ((report->is_awaited[h] = report->placement->ranks_on[h] > 0))
            channel_send(&report->links[h].channel, CONTROL_ASK_STACKS, NULL, 0);
    report->asked_at = now_ns();
    ev_timer_again(EV_DEFAULT, &report->check);
}

bool stack_report_is_pending(const struct stack_report *report)
{
    return ev_is_active(&report->check);
}

void stack_report_take(struct stack_report *report, int host, enum control_type type,
                       struct wire_reader *body)
{
    bool is_live = type == CONTROL_STACKS;
    if (is_live && !report->is_awaited[host])
        return;
    report->is_awaited[host] &= !is_live;
    PLACEMENT_EACH_ON (rank, report->placement, host)
        for (int i = 0, count = wire_get_count(body, INT_MAX); i < count && !body->failed; i++)
            add_entry(is_live ? &report->live : &report->crashes, rank, i, wire_get_text(body));
}

void stack_report_finish(struct stack_report *report, int blamed_rank)
{
    print_live(report);
    print_folded(report, &report->crashes, MAX_CRASHES, blamed_rank);
}
