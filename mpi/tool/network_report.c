#include "mpi/tool/network_report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"

/* A busy CPU alone can multiply a short latency, so that must also be longer by the margin. */
enum { SLOW_FACTOR = 4, SLOW_MARGIN_US = 500, MAX_SLOW_LINES = 8 };

struct report {
    const struct network_host *hosts;
    int count;
    struct network_speed standard;
    bool *is_named; /* for each host: it has a line of its own, so its pairs need none */
    int slow_lines;
};

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Returns the latency and the bandwidth that are each better than this share of the others. */
static struct network_speed quantile(const struct buffer *speeds, double share)
{
    const struct network_speed *all = (const void *)buffer_bytes(speeds);
    size_t count = buffer_length(speeds) / sizeof *all;
    if (!count)
        return (struct network_speed){ 0 };
    float *latencies = alloc_zeroed(2 * count, sizeof(float)), *rates = latencies + count;
    for (size_t i = 0; i < count; i++) {
        latencies[i] = all[i].latency_us;
        rates[i] = all[i].mb_per_s;
    }
    qsort(latencies, count, sizeof(float), compare_floats);
    qsort(rates, count, sizeof(float), compare_floats);
    size_t place = min_size((size_t)(share * (double)count), count - 1);
    struct network_speed speed = { latencies[count - 1 - place], rates[place] };
    free(latencies);
    return speed;
}

static struct network_speed quantile_of_links(const struct network_host hosts[], int count,
                                              double share)
{
    struct buffer speeds = { 0 };
    for (const struct network_host *host = hosts; host < hosts + count; host++)
        for (int round = 0; round < network_rounds(count); round++)
            if (host->links[round].speed.mb_per_s > 0)
                buffer_append(&speeds, &host->links[round].speed, sizeof(struct network_speed));
    struct network_speed speed = quantile(&speeds, share);
    buffer_free(&speeds);
    return speed;
}

struct network_speed network_report_standard(const struct network_host hosts[], int count)
{
    return quantile_of_links(hosts, count, 0.75);
}

bool network_report_is_slow(struct network_speed speed, struct network_speed standard)
{
    return speed.mb_per_s > 0 &&
           (speed.mb_per_s * SLOW_FACTOR < standard.mb_per_s ||
            speed.latency_us > standard.latency_us * SLOW_FACTOR + SLOW_MARGIN_US);
}

/* Returns the worse of the two directions between a host and its partner in a round. */
static struct network_link pair_of(const struct report *report, int rank, int round)
{
    struct network_link pair = report->hosts[rank].links[round];
    struct network_link back =
        report->hosts[network_partner(report->count, rank, round)].links[round];
    pair.state = (uint8_t)max_int(pair.state, back.state);
    if (back.speed.latency_us > pair.speed.latency_us)
        pair.speed.latency_us = back.speed.latency_us;
    if (back.speed.mb_per_s < pair.speed.mb_per_s)
        pair.speed.mb_per_s = back.speed.mb_per_s;
    return pair;
}

static void add_name(struct buffer *list, const struct network_host *host)
{
    buffer_printf(list, "%s%s", buffer_length(list) ? ", " : "", host->name);
}

/* Of only two hosts, neither is more to blame than the other. */
static void print_failed_hosts(struct report *report)
{
    struct buffer names = { 0 };
    for (int rank = 0; report->count > 2 && rank < report->count; rank++) {
        report->is_named[rank] = true;
        for (int round = 0; round < network_rounds(report->count); round++)
            report->is_named[rank] &= pair_of(report, rank, round).state != NETWORK_WORKS;
        if (report->is_named[rank])
            add_name(&names, &report->hosts[rank]);
    }
    if (buffer_length(&names))
        printf("failed with every other host: %s\n", buffer_bytes(&names));
    buffer_free(&names);
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* Lists, in order, the peers to which a host's link is in this state. */
static void list_peers(const struct report *report, int rank, enum network_state state,
                       struct buffer *names)
{
    int peers[NETWORK_MAX_ROUNDS];
    size_t count = 0;
    for (int round = 0; round < network_rounds(report->count); round++) {
        int peer = network_partner(report->count, rank, round);
        if (report->hosts[rank].links[round].state == state && !report->is_named[rank] &&
            !report->is_named[peer])
            peers[count++] = peer;
    }
    qsort(peers, count, sizeof *peers, compare_ranks);
    for (size_t i = 0; i < count; i++)
        add_name(names, &report->hosts[peers[i]]);
}

/* Neighbours that fail with the same peers share a line, so a split network takes only one. */
static void print_failed_pairs(const struct report *report, enum network_state state,
                               const char *why)
{
    struct buffer from = { 0 }, to = { 0 };
    for (int rank = 0; rank <= report->count; rank++) {
        struct buffer peers = { 0 };
        if (rank < report->count)
            list_peers(report, rank, state, &peers);
        if (buffer_length(&to) && strcmp(buffer_bytes(&to), buffer_bytes(&peers)) != 0) {
            printf("failed: %s cannot reach %s (%s)\n", buffer_bytes(&from), buffer_bytes(&to),
                   why);
            buffer_free(&from);
        }
        if (buffer_length(&peers))
            add_name(&from, &report->hosts[rank]);
        buffer_free(&to);
        to = peers;
    }
}

static void print_slow(struct report *report, int rank, int peer, struct network_speed speed)
{
    if (report->slow_lines++ < MAX_SLOW_LINES)
        printf("slow %s: %s%s%s (%.1f us, %.1f MB/s)\n", peer < 0 ? "host" : "pair",
               report->hosts[rank].name, peer < 0 ? "" : " and ",
               peer < 0 ? "" : report->hosts[peer].name, speed.latency_us, speed.mb_per_s);
}

/* A fabric's library may go on retrying a broken link, which slows the host's others. */
static bool is_retrying(const struct report *report, int rank)
{
    for (int round = 0; round < network_rounds(report->count); round++) {
        int peer = network_partner(report->count, rank, round);
        if (pair_of(report, rank, round).state == NETWORK_SILENT &&
            !report->hosts[min_int(rank, peer)].links[round].is_tcp)
            return true;
    }
    return false;
}

/* Returns the speed at which a host sends to its partner of a round, or else receives from it. */
static struct network_speed speed_of(const struct report *report, int rank, int round, bool sends)
{
    return report->hosts[sends ? rank : network_partner(report->count, rank, round)]
        .links[round]
        .speed;
}

static bool is_slow_with_most(const struct report *report, int rank, bool sends)
{
    int measured = 0, slow = 0;
    for (int round = 0; round < network_rounds(report->count); round++) {
        measured += speed_of(report, rank, round, sends).mb_per_s > 0;
        slow += network_report_is_slow(speed_of(report, rank, round, sends), report->standard);
    }
    return slow > 1 && 4 * slow > 3 * measured;
}

/* A host whose partners are all slow to send, or all slow to receive, is not to blame for that. */
static bool is_to_blame(const struct report *report, int rank, bool sends)
{
    if (!is_slow_with_most(report, rank, sends) || is_retrying(report, rank))
        return false;
    for (int round = 0; round < network_rounds(report->count); round++)
        if (network_report_is_slow(speed_of(report, rank, round, sends), report->standard) &&
            !is_slow_with_most(report, network_partner(report->count, rank, round), !sends))
            return true;
    return false;
}

static void print_slow_hosts(struct report *report)
{
    for (int rank = 0; rank < report->count; rank++) {
        report->is_named[rank] =
            is_to_blame(report, rank, true) || is_to_blame(report, rank, false);
        if (!report->is_named[rank])
            continue;
        struct buffer speeds = { 0 };
        for (int round = 0; round < network_rounds(report->count); round++) {
            struct network_speed speed = pair_of(report, rank, round).speed;
            if (speed.mb_per_s > 0)
                buffer_append(&speeds, &speed, sizeof speed);
        }
        print_slow(report, rank, -1, quantile(&speeds, 0.5));
        buffer_free(&speeds);
    }
}

static void print_slow_pairs(struct report *report)
{
    for (int rank = 0; rank < report->count; rank++) {
        for (int round = 0; round < network_rounds(report->count); round++) {
            int peer = network_partner(report->count, rank, round);
            struct network_speed speed = pair_of(report, rank, round).speed;
            if (rank < peer && !report->is_named[rank] && !report->is_named[peer] &&
                network_report_is_slow(speed, report->standard) && !is_retrying(report, rank) &&
                !is_retrying(report, peer))
                print_slow(report, rank, peer, speed);
        }
    }
    if (report->slow_lines > MAX_SLOW_LINES)
        printf("slow: %d more hosts or pairs\n", report->slow_lines - MAX_SLOW_LINES);
}

void network_report_print(const struct network_host hosts[], int count,
                          struct network_speed standard, const char *transport)
{
    struct report report = { hosts, count, standard, alloc_zeroed((size_t)count, sizeof(bool)), 0 };
    int pairs = 0, working = 0, over_tcp = 0;
    for (int rank = 0; rank < count; rank++) {
        for (int round = 0; round < network_rounds(count); round++) {
            bool is_first = rank < network_partner(count, rank, round);
            pairs += is_first;
            working += is_first && pair_of(&report, rank, round).state == NETWORK_WORKS;
            over_tcp += is_first && hosts[rank].links[round].is_tcp;
        }
    }
    printf("%d hosts, over %s: %d of %d%s pairs connect\n", count, transport, working, pairs,
           count > NETWORK_MAX_ROUNDS ? " sampled" : "");
    if (over_tcp && over_tcp < pairs)
        printf("%d of the pairs use tcp, since they share no fabric\n", over_tcp);
    struct network_speed best = quantile_of_links(hosts, count, 1),
                         median = quantile_of_links(hosts, count, 0.5),
                         worst = quantile_of_links(hosts, count, 0);
    if (best.mb_per_s > 0)
        printf("                      best    median     worst\n"
               "latency, us     %10.1f%10.1f%10.1f\nbandwidth, MB/s %10.1f%10.1f%10.1f\n",
               best.latency_us, median.latency_us, worst.latency_us, best.mb_per_s, median.mb_per_s,
               worst.mb_per_s);
    print_failed_hosts(&report);
    print_failed_pairs(&report, NETWORK_ERROR, "refused, or another error");
    print_failed_pairs(&report, NETWORK_SILENT, "no answer");
    print_slow_hosts(&report);
    print_slow_pairs(&report);
    free(report.is_named);
}
