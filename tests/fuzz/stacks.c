/* stacks.c - agents send the head stacks, which it folds and prints.
 * Each part of an input is a byte that chooses a host, one that chooses the frame, and its body. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "launcher/head/report/stack_report.h"
#include "tests/fuzz/fuzz.h"

enum { HOSTS = 2 };

/* This stands in for output.c. What is printed must be one line that a terminal only shows. */
void output_message(struct output *output, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (const char *letter = text; *letter; letter++)
        assert(!iscntrl((unsigned char)*letter));
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static struct job job = { .gets_stacks = true };
    static struct agent_link links[HOSTS];
    static struct placed_rank ranks[] = { { .host = 0, .next_on_host = 1 },
                                          { .host = 0, .next_on_host = -1 },
                                          { .host = 1, .next_on_host = 3 },
                                          { .host = 1, .next_on_host = -1 } };
    struct placement placement = { COUNT_OF(ranks), ranks, .ranks_on = (int[]){ 2, 2 },
                                   .first_on = (int[]){ 0, 2 } };
    if (!job.hosts.count) {
        hosts_add_list(&job.hosts, "a,b", &(struct cause){ "" });
        ev_default_loop(EVFLAG_NOENV | EVBACKEND_POLL);
    }
    struct stack_report *report = stack_report_create(&job, &placement, links, NULL);
    stack_report_begin(report);
    for (struct wire_reader input = { data, size, false }, part; fuzz_take_part(&input, &part);) {
        int host = fuzz_take_choice(&part, HOSTS);
        enum control_type type = fuzz_take_choice(&part, 2) ? CONTROL_CRASHES : CONTROL_STACKS;
        char *copy = fuzz_copy(part.next, part.left);
        stack_report_take(report, host, type, &(struct wire_reader){ copy, part.left, false });
        free(copy);
    }
    stack_report_finish(report, 3);
    assert(!stack_report_is_pending(report));
    stack_report_destroy(report);
    for (int host = 0; host < HOSTS; host++)
        channel_free(&links[host].channel);
    return 0;
}
