#include "launcher/head/report/profile_report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/json.h"
#include "common/message.h"
#include "common/profile_table.h"

enum { SHOWN_CALLS = 10 };

/* A rank is named if it has kept the others waiting for this long, and for this share of its run.
 */
#define LEAST_DELAY_SECONDS 0.05
#define LEAST_DELAY_SHARE 0.1

struct rank_profile {
    bool has_come, has_started;
    double seconds, mpi_seconds;
    char *json; /* its fields in the summary, if there is to be one */
};

/* The sums over ranks, for the calls or for the transports. */
struct totals {
    int length;
    struct total {
        char name[PROFILE_NAME_SIZE];
        double count, bytes, seconds;
    } items[PROFILE_CALLS];
};

struct profile_report {
    const struct job *job;
    const struct placement *placement;

    /* These include the spawned jobs that have been merged. */
    int rank_count, come, started, spawned_jobs;
    double seconds, mpi_seconds;
    struct totals calls, transports;
    double delay;    /* the longest that a slow rank has caused */
    char *imbalance; /* the line that names that rank; or NULL */

    struct rank_profile ranks[];
};

struct profile_report *profile_report_create(const struct job *job,
                                             const struct placement *placement)
{
    struct profile_report *report =
        alloc_zeroed(1, sizeof *report + (size_t)placement->size * sizeof *report->ranks);
    report->job = job;
    report->placement = placement;
    report->rank_count = placement->size;
    return report;
}

void profile_report_destroy(struct profile_report *report)
{
    if (!report)
        return;
    for (int rank = 0; rank < report->placement->size; rank++)
        free(report->ranks[rank].json);
    free(report->imbalance);
    free(report);
}

/* Gathering */

static void add(struct totals *totals, const struct total *more)
{
    int i = 0;
    while (i < totals->length && strcmp(totals->items[i].name, more->name) != 0)
        i++;
    if (i == PROFILE_CALLS)
        return;
    struct total *total = &totals->items[i];
    totals->length += i == totals->length;
    memcpy(total->name, more->name, sizeof total->name);
    total->count += more->count;
    total->bytes += more->bytes;
    total->seconds += more->seconds;
}

static double get_amount(struct wire_reader *in)
{
    int64_t amount = wire_get_i64(in);
    return (in->failed |= amount < 0) ? 0 : (double)amount;
}

/* Adds a list of counts to the totals, and appends it to `json` as an object's members. */
static void take_counts(struct wire_reader *in, struct totals *totals, bool are_calls,
                        struct buffer *json)
{
    const char *lead = "";
    for (const char *name; *(name = wire_get_text(in)); lead = ", ") {
        struct total one = { .count = get_amount(in) };
        one.bytes = get_amount(in);
        one.seconds = get_amount(in) / 1e9;
        snprintf(one.name, sizeof one.name, "%s", name);
        add(totals, &one);
        json_put_text(json, lead, one.name);
        buffer_printf(json, ": {\"%s\": %.0f, \"bytes\": %.0f", are_calls ? "count" : "messages",
                      one.count, one.bytes);
        buffer_printf(json, are_calls ? ", \"seconds\": %.6f}" : "}", one.seconds);
    }
}

void profile_report_take(struct profile_report *report, int host, struct wire_reader *body)
{
    if ((body->failed = !report))
        return;
    int rank = wire_get_below(body, report->placement->size);
    struct rank_profile *own = &report->ranks[rank];
    if ((body->failed |= report->placement->ranks[rank].host != host || own->has_come))
        return;
    own->has_come = true;
    report->come++;
    if (!(own->has_started = wire_get_u32(body)))
        return;
    report->started++;
    report->seconds += own->seconds = get_amount(body) / 1e9;
    own->mpi_seconds = get_amount(body) / 1e9;
    if (own->mpi_seconds > own->seconds) /* MPI_Finalize returns just after MPI has stopped. */
        own->mpi_seconds = own->seconds;
    report->mpi_seconds += own->mpi_seconds;

    struct buffer json = { 0 };
    buffer_printf(&json, ", \"mpi_seconds\": %.6f, \"calls\": {", own->mpi_seconds);
    take_counts(body, &report->calls, true, &json);
    buffer_printf(&json, "}, \"transports\": {");
    take_counts(body, &report->transports, false, &json);
    if (report->job->summary && report->job->profiles)
        own->json = alloc_format("%s}", buffer_bytes(&json));
    buffer_free(&json);
}

void profile_report_put_rank(const struct profile_report *report, int rank, struct buffer *out)
{
    const char *json = report ? report->ranks[rank].json : NULL;
    buffer_printf(out, "%s",
                  json ? json : ", \"mpi_seconds\": null, \"calls\": null, \"transports\": null");
}

/* The imbalance */

static double outside_mpi(const struct rank_profile *rank)
{
    return rank->seconds - rank->mpi_seconds;
}

static int by_time_outside(const void *a, const void *b)
{
    double first = outside_mpi(*(struct rank_profile *const *)a);
    double second = outside_mpi(*(struct rank_profile *const *)b);
    return (first > second) - (first < second);
}

static const char *host_of(const struct profile_report *report, const struct rank_profile *rank)
{
    return report->job->hosts.items[report->placement->ranks[rank - report->ranks].host]->name;
}

/* Returns for how long one rank has waited for another. Its extra time in MPI must match the
 * other's extra time outside, or else one of them has merely ended later. */
static double delay_of(const struct rank_profile *slow, const struct rank_profile *usual)
{
    double worked = outside_mpi(slow) - outside_mpi(usual);
    double waited = usual->mpi_seconds - slow->mpi_seconds;
    return worked < waited ? worked : waited;
}

/* Compares the rank that was outside MPI for longest with the median one, so that a rank which
 * only hands out work does not make all the others seem slow. */
static void describe_slowest(struct profile_report *report, struct rank_profile **sorted, int count)
{
    const struct rank_profile *slow = sorted[count - 1], *usual = sorted[(count - 1) / 2];
    double delay = delay_of(slow, usual);
    if (delay < LEAST_DELAY_SECONDS || delay < LEAST_DELAY_SHARE * usual->seconds ||
        delay <= report->delay)
        return;
    int alike = 0, alike_there = 0;
    for (int i = count - 2; i >= 0 && delay_of(sorted[i], usual) > delay / 2; i--, alike++)
        alike_there += host_of(report, sorted[i]) == host_of(report, slow);
    struct buffer line = { 0 };
    buffer_printf(&line, "the others waited for rank %d", (int)(slow - report->ranks));
    if (report->job->number)
        buffer_printf(&line, " of job %d", report->job->number + 1);
    buffer_printf(&line, " on %s, which spent %.2f s outside MPI, against a median of %.2f s",
                  host_of(report, slow), outside_mpi(slow), outside_mpi(usual));
    if (alike)
        buffer_printf(&line, "; also slow: %d more rank%s, %d of them on that host", alike,
                      alike == 1 ? "" : "s", alike_there);
    free(report->imbalance);
    report->imbalance = line.memory;
    report->delay = delay;
}

static void find_imbalance(struct profile_report *report)
{
    struct rank_profile **sorted = alloc_zeroed((size_t)report->placement->size, sizeof(void *));
    int count = 0;
    for (int rank = 0; rank < report->placement->size; rank++)
        if (report->ranks[rank].has_started)
            sorted[count++] = &report->ranks[rank];
    qsort(sorted, (size_t)count, sizeof(void *), by_time_outside);
    if (count)
        describe_slowest(report, sorted, count);
    free(sorted);
}

void profile_report_merge(struct profile_report *report, struct profile_report *spawned)
{
    if (!report || !spawned)
        return;
    report->spawned_jobs++;
    report->rank_count += spawned->rank_count;
    report->come += spawned->come;
    report->started += spawned->started;
    report->seconds += spawned->seconds;
    report->mpi_seconds += spawned->mpi_seconds;
    for (int i = 0; i < spawned->calls.length; i++)
        add(&report->calls, &spawned->calls.items[i]);
    for (int i = 0; i < spawned->transports.length; i++)
        add(&report->transports, &spawned->transports.items[i]);
    find_imbalance(spawned);
    if (spawned->delay > report->delay) {
        SWAP(report->imbalance, spawned->imbalance);
        report->delay = spawned->delay;
    }
}

/* The table */

static struct size_text {
    char text[32];
} size_text(double bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
    struct size_text size;
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return size;
}

static int by_cost(const void *a, const void *b)
{
    const struct total *first = a, *second = b;
    double more = second->seconds - first->seconds;
    more = more != 0 ? more : second->bytes - first->bytes;
    return (more > 0) - (more < 0);
}

static double percentage(const struct profile_report *report, double seconds)
{
    return report->seconds > 0 ? 100 * seconds / report->seconds : 0;
}

static void print_table(struct profile_report *report)
{
    struct totals *calls = &report->calls, *transports = &report->transports;
    qsort(calls->items, (size_t)calls->length, sizeof *calls->items, by_cost);
    qsort(transports->items, (size_t)transports->length, sizeof *transports->items, by_cost);
    message("profile of %d rank%s%s%s: %.1f%% of the time in MPI, or %.2f s of %.2f s a rank",
            report->started, report->started == 1 ? "" : "s",
            report->spawned_jobs ? ", spawned ones included" : "",
            report->job->restart_count ? ", in the last attempt" : "",
            percentage(report, report->mpi_seconds), report->mpi_seconds / report->started,
            report->seconds / report->started);
    message("  %-26s %12s %11s %11s %7s", "call", "count", "bytes", "seconds", "share");
    for (const struct total *at = calls->items;
         at < calls->items + min_int(calls->length, SHOWN_CALLS); at++)
        message("  %-26s %12.0f %11s %11.3f %6.1f%%", at->name, at->count,
                at->bytes > 0 ? size_text(at->bytes).text : "-", at->seconds,
                percentage(report, at->seconds));
    if (transports->length)
        message("  %-26s %12s %11s", "transport", "messages", "bytes");
    for (int i = 0; i < min_int(transports->length, PROFILE_TRANSPORTS); i++)
        message("  %-26s %12.0f %11s", transports->items[i].name, transports->items[i].count,
                size_text(transports->items[i].bytes).text);
    find_imbalance(report);
    message("imbalance: %s",
            report->imbalance ? report->imbalance : "no rank kept the others waiting for long");
}

void profile_report_print(struct profile_report *report, bool has_started_all)
{
    if (!report)
        return;
    const char *what = report->job->profiles ? "profile" : "trace";
    if (report->job->profiles && report->started)
        print_table(report);
    if (report->come > report->started && has_started_all)
        message("the %s lacks %d of %d ranks, which did not get through MPI_Init in Muster's "
                "library; a program that was built with another MPI needs --library muster",
                what, report->come - report->started, report->rank_count);
    if (report->rank_count > report->come && has_started_all)
        message("the %s lacks %s%d of %d ranks, whose hosts were lost", what,
                report->job->profiles ? "" : "the end of ", report->rank_count - report->come,
                report->rank_count);
}
