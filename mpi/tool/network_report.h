/* network_report.h - judges what --check-network has measured, and prints it on stdout. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { NETWORK_MAX_ROUNDS = 64 };

enum network_state { NETWORK_UNTRIED, NETWORK_WORKS, NETWORK_ERROR, NETWORK_SILENT };

struct network_speed {
    float latency_us, mb_per_s; /* both are 0 until they are measured */
};

/* One direction between two hosts. */
struct network_link {
    struct network_speed speed;
    uint8_t state;
    bool is_tcp;
};

/* What one host has found. It has a link for each round. */
struct network_host {
    char name[256];
    struct network_link links[NETWORK_MAX_ROUNDS];
};

static inline int network_rounds(int hosts)
{
    return hosts < NETWORK_MAX_ROUNDS ? hosts : NETWORK_MAX_ROUNDS;
}

/* In each round, two hosts are partners if their ranks have a certain sum, so some host may be its
 * own. Multiplying by a large prime gives each round another sum, and scatters a sample. */
static inline int network_partner(int hosts, int rank, int round)
{
    return (int)((round * INT64_C(2654435761) + hosts - rank) % hosts);
}

/* Returns what a good link achieves. It holds even if most links are slow. */
struct network_speed network_report_standard(const struct network_host hosts[], int count);
/* Whether a link has been measured, and is far slower than that. */
bool network_report_is_slow(struct network_speed speed, struct network_speed standard);
/* `transport` names the best one that the first host has. */
void network_report_print(const struct network_host hosts[], int count,
                          struct network_speed standard, const char *transport);
