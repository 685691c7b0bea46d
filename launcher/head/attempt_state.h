/* attempt_state.h - what the three files of an attempt share. attempt.c reaches the hosts and ends
 * the attempt, attempt_launch.c takes the steps up to the launch, and attempt_frames.c takes the
 * agents' frames. No other file includes this. */
#pragma once

#include "launcher/head/attempt.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/head/backend/pending_hosts.h"
#include "launcher/head/host_search.h"
#include "launcher/head/report/deadlock.h"
#include "launcher/head/report/library_report.h"
#include "launcher/head/report/stack_report.h"
#include "launcher/head/service/file_sender.h"
#include "launcher/head/stdio/input.h"
#include "launcher/head/stopping.h"

/* Each group of fields is zero until the attempt gets that far. */
struct attempt {
    /* From its creation */
    struct job *job;
    struct attempt_shared *shared;
    struct host_search search; /* used only by a restart */
    struct job_result result;
    struct backend *local, *remote;
    struct preload preload;
    bool needs_start;

    /* From its start */
    struct stopping *stopping;
    int64_t suspended_at;

    /* Once the hosts are known. The arrays have an entry for each. */
    struct agent_link *links;
    struct host_info *host_infos;    /* NULL if the hosts are not asked for it */
    bool *owes_gpus;                 /* NULL until the hosts are asked for their GPUs */
    struct file_sender *file_sender; /* NULL until the ranks are placed */
    bool swaps_library;
    struct heartbeat_monitor *monitor;
    struct pending_hosts *pending_hosts;
    int awaited;    /* hosts whose answer is needed before the next step towards the launch */
    int open_links; /* those that have started and not ended */

    /* From the launch */
    bool launched;
    struct output *output;
    struct input *input;
    struct rpc_server *rpc_server;
    struct hang_report *hang_report;
    struct deadlock *deadlock;
    struct stack_report *stack_report;
    struct library_report *library_report;
    bool *has_aborted;  /* by rank */
    int awaited_starts; /* hosts that have ranks, and have yet to send CONTROL_ALL_STARTED */
};

static inline bool attempt_has_failed(const struct attempt *attempt)
{
    return outcome_has_failed(&attempt->result.outcome);
}

static inline int attempt_host_of(const struct agent_link *link)
{
    return (int)(link - ((const struct attempt *)link->owner)->links);
}

/* In attempt_launch.c */

/* Records that mpirun's own output has failed, with this errno value. */
void attempt_fail_to_write(struct attempt *attempt, int error);
/* Returns false on failure. A placement that lacks its GPUs is displayed later. */
bool attempt_place_ranks(struct attempt *attempt);
/* Counts a host's hello, host_info, GPUs or stored files. With the last of them, takes the next
 * step. */
void attempt_count_answer(struct attempt *attempt);
/* These take a CONTROL_HOST_INFO and a CONTROL_GPUS. */
void attempt_on_host_info(struct attempt *attempt, int host, struct wire_reader *body);
void attempt_on_gpus(struct attempt *attempt, int host, struct wire_reader *body);

/* In attempt_frames.c */

/* `sign` says how it is known that the host is about to be taken away. */
void attempt_note_preemption(struct attempt *attempt, const struct host *host, const char *sign);
/* Leaves `body` failed if the frame is malformed or unexpected. */
void attempt_on_frame(struct agent_link *link, enum control_type type, struct wire_reader *body);
