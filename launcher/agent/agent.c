#include "launcher/agent/agent.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cpus.h"
#include "common/message.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "config.h"
#include "launcher/agent/gpu_list.h"
#include "launcher/agent/job_folder.h"
#include "launcher/agent/local_job.h"
#include "launcher/agent/quiescence_watch.h"
#include "launcher/agent/rank_states.h"
#include "launcher/agent/signals.h"
#include "launcher/control/environment.h"
#include "launcher/control/notify.h"
#include "launcher/os/host_info.h"
#include "launcher/os/host_network.h"
#include "launcher/os/installation.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

/* How far apart Slurm may signal the processes of one job. */
#define SLURM_SIGNAL_SECONDS 0.5

struct agent {
    struct channel head;
    struct heartbeat heartbeat;
    bool is_fork;
    pid_t reaper;
    bool may_reattach;           /* The head has said so. */
    struct gpu_list *gpu_list;   /* NULL until the head asks for it */
    struct file_receiver *files; /* NULL until the head sends one */
    struct local_job *job;       /* NULL until the launch */
    struct signals signals;
    ev_timer headless;
};

/* It is static because a signal handler has no context. Its `data` is the agent. */
static ev_async child_exited;

static void reap_children(struct ev_loop *loop, ev_async *watcher, int events)
{
    struct agent *agent = watcher->data;
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;)
        ranks_handle_exit(agent->job->ranks, pid, status, &usage);
}

static void on_sigchld(int number)
{
    int error = errno;
    ev_async_send(EV_DEFAULT_UC, &child_exited);
    errno = error;
}

/* Replaces libev's reaping, which would discard each rank's use of resources. An ev_child no longer
 * works after this. */
static void watch_children(struct agent *agent)
{
    ev_async_init(&child_exited, reap_children);
    child_exited.data = agent;
    /* The lowest priority lets an abort reach the head before the exits that it causes. */
    ev_set_priority(&child_exited, EV_MINPRI);
    ev_async_start(EV_DEFAULT, &child_exited);
    struct sigaction action = { .sa_handler = on_sigchld, .sa_flags = SA_RESTART | SA_NOCLDSTOP };
    if (sigaction(SIGCHLD, &action, NULL) < 0)
        message_fatal("cannot start: %s", strerror(errno));
}

/* A remote agent has inherited neither Muster's settings nor libpmix's. */
static void adopt_settings(const struct launch_message *launch)
{
    environment_adopt_settings(launch);
    const char *name = setting_text(SETTING_AGENT_NAME);
    if (*name && prctl(PR_SET_NAME, name) < 0)
        message_fatal("cannot take the job's settings: %s", strerror(errno));
}

static void on_launch(struct agent *agent, struct wire_reader *body)
{
    struct launch_message launch;
    launch_message_decode(body, &launch);
    if (body->failed) {
        launch_message_free(&launch);
        return;
    }
    adopt_settings(&launch);
    watch_children(agent);
    agent->job = local_job_create(&agent->heartbeat, launch, agent->files, agent->is_fork);
    agent->signals.ranks = agent->job->ranks;
}

static void on_ask_host_info(struct agent *agent)
{
    struct host_info host_info;
    struct cause cause;
    if (host_info_gather(&host_info, &cause) < 0) {
        notify_cannot_start(&agent->head, STATUS_CANNOT_RUN, "place ranks", cause.text);
    } else {
        host_info_encode(&host_info, channel_begin(&agent->head, CONTROL_HOST_INFO));
        channel_end(&agent->head);
    }
    host_info_free(&host_info);
}

static void on_hold(struct local_job *job, struct wire_reader *body)
{
    int local_rank = wire_get_below(body, job->launch.rank_count);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    rank_output_hold(job->output, local_rank, stream, wire_get_u32(body));
}

static void on_heartbeat(struct agent *agent, struct wire_reader *body)
{
    int timeout = heartbeat_take(&agent->heartbeat, body, &(int64_t){ 0 });
    if (timeout != agent->heartbeat.timeout)
        heartbeat_set(&agent->heartbeat, timeout);
}

/* Without its reaper, an agent that is killed would leave processes behind, so it does not go on.
 */
static void on_tick(struct heartbeat *heartbeat)
{
    const struct agent *agent = CONTAINER_OF(heartbeat, struct agent, heartbeat);
    bool is_unheard =
        heartbeat->silent_ticks == HEARTBEAT_TICKS ||
        (agent->job && heartbeat->lease_ends && heartbeat->ticks >= heartbeat->lease_ends);
    if (agent->is_fork) /* It sees its channel close if the head dies. */
        return;
    if (agent->may_reattach && getppid() != agent->reaper)
        ev_break(EV_DEFAULT, EVBREAK_ALL);
    if (!is_unheard)
        return;
    if (agent->job) /* This comes first, since a write to a stream that is cut off may block. */
        ranks_signal(agent->job->ranks, SIGKILL, true);
    message("it heard nothing from mpirun for %d s, and ended its ranks", heartbeat->timeout);
    ev_break(EV_DEFAULT, EVBREAK_ALL);
}

static void on_attach(struct agent *agent, struct wire_reader *body)
{
    if ((agent->signals.are_ignored = attach_relay(&agent->head, body)))
        ev_timer_stop(EV_DEFAULT, &agent->heartbeat.timer);
}

static void on_may_reattach(struct agent *agent, struct wire_reader *body)
{
    agent->may_reattach = true;
    attach_listener_note_port(agent->signals.listener,
                              (uint16_t)wire_get_below(body, UINT16_MAX + 1));
}

static void on_file(struct agent *agent, enum control_type type, struct wire_reader *body)
{
    if (!agent->files)
        agent->files = file_receiver_create(&agent->head);
    file_receiver_take(agent->files, type, body);
}

static void on_frame_before_launch(struct agent *agent, enum control_type type,
                                   struct wire_reader *body)
{
    if (type == CONTROL_LAUNCH)
        on_launch(agent, body);
    else if (type == CONTROL_ASK_HOST_INFO)
        on_ask_host_info(agent);
    else if (type == CONTROL_LIST_GPUS && !agent->gpu_list)
        agent->gpu_list = gpu_list_create(&agent->head, body, agent->is_fork);
    else if (type == CONTROL_FILE || type == CONTROL_FILE_DATA || type == CONTROL_FILES_END)
        on_file(agent, type, body);
    else if (type == CONTROL_ATTACH)
        on_attach(agent, body);
    else if (type == CONTROL_MAY_REATTACH)
        on_may_reattach(agent, body);
    else
        body->failed = true;
}

static void on_frame_for_job(struct agent *agent, enum control_type type, struct wire_reader *body)
{
    struct local_job *job = agent->job;
    switch (type) {
    case CONTROL_ASK_STATES:
        rank_states_begin(job->states);
        break;
    case CONTROL_ASK_QUIESCENT:
        quiescence_watch_take(job->quiescence, body);
        break;
    case CONTROL_ASK_STACKS:
        local_job_send_stacks(job);
        break;
    case CONTROL_INPUT:
        rank_input_give(job->input, body->next, body->left);
        break;
    case CONTROL_OUTPUT_HOLD:
        on_hold(job, body);
        break;
    case CONTROL_OUTPUT_TAKEN:
        rank_output_acknowledge(job->output, (size_t)wire_get_below(body, INT_MAX));
        break;
    case CONTROL_TRACE_TAKEN:
        profile_relay_acknowledge(job->profile, body);
        break;
    case CONTROL_SIGNAL:
        signals_take_frame(&agent->signals, body);
        break;
    case CONTROL_PIECE:
    case CONTROL_CALL:
    case CONTROL_ANSWER:
        pmi_service_receive(job->pmi, type, body);
        break;
    default:
        body->failed = true;
    }
}

static void on_frame(struct channel *head, enum control_type type, struct wire_reader *body)
{
    struct agent *agent = CONTAINER_OF(head, struct agent, head);
    if (type == CONTROL_HEARTBEAT)
        on_heartbeat(agent, body);
    else if (agent->job)
        on_frame_for_job(agent, type, body);
    else
        on_frame_before_launch(agent, type, body);
}

/* When Slurm ends a batch job, mpirun may be killed as soon as the script dies. The ranks have had
 * SIGTERM then, or are about to, and may go on saving their work until Slurm kills them. */
static void on_headless(struct ev_loop *loop, ev_timer *timer, int events)
{
    const struct agent *agent = CONTAINER_OF(timer, struct agent, headless);
    int64_t terminated_at = agent->signals.terminated_at;
    if (!terminated_at || !ranks_are_running(agent->job->ranks) ||
        now_ns() - terminated_at > agent->job->launch.grace * NS_PER_SECOND)
        ev_break(loop, EVBREAK_ALL);
}

static void on_head_lost(struct channel *channel, const char *why)
{
    struct agent *agent = CONTAINER_OF(channel, struct agent, head);
    if (channel->is_open && agent->may_reattach && getppid() == agent->reaper) {
        if (!agent->heartbeat.timeout) /* The head's next heartbeat lifts this. */
            heartbeat_set(&agent->heartbeat, FALLBACK_TIMEOUT_SECONDS);
        return;
    }
    channel_close(channel);
    if (why)
        message("lost the launcher: %s", why);
    if (!agent->signals.is_in_slurm || agent->is_fork || !agent->job ||
        !ranks_are_running(agent->job->ranks)) {
        ev_break(EV_DEFAULT, EVBREAK_ALL);
        return;
    }
    rank_output_ignore_window(agent->job->output);
    ev_timer_init(&agent->headless, on_headless, SLURM_SIGNAL_SECONDS, SLURM_SIGNAL_SECONDS);
    ev_timer_start(EV_DEFAULT, &agent->headless);
}

static void send_hello(struct agent *agent)
{
    struct channel *head = &agent->head;
    bool is_fork = agent->is_fork;
    struct buffer *hello = channel_begin(head, CONTROL_HELLO);
    wire_put_u32(hello, CONTROL_VERSION);
    wire_put_text(hello, PACKAGE_VERSION);
    wire_put_text(hello, setting_text(SETTING_LIBRARY));
    /* The head never sends libraries to its own host, and a copy has no installation. */
    wire_put_u32(hello, is_fork || job_folder_is_adopted() ? 0 : installation_library_sets());
    wire_put_u32(hello, (uint32_t)cpus_usable_cores());
    host_network_describe(!is_fork, hello);
    if (!is_fork)
        agent->signals.listener = attach_listener_create(head, hello);
    channel_end(head);
    head->is_resumable = agent->signals.listener;
}

int agent_run(struct head_connection head, bool is_fork)
{
    static struct agent agent; /* Its signal watchers stay active until the process exits. */
    agent = (struct agent){
        .head = { .on_frame = on_frame, .on_lost = on_head_lost },
        .heartbeat = { .channel = &agent.head, .on_tick = on_tick },
        .is_fork = is_fork,
        .reaper = getppid(),
        .signals.head = &agent.head,
    };
    message_set_origin(AGENT_NAME);
    /* As a subreaper the agent inherits the ranks' orphans, and so can end them. */
    if (!process_become_subreaper() || prctl(PR_SET_NAME, AGENT_NAME) < 0 ||
        !ev_default_loop(EVFLAG_NOENV) ||
        channel_open(&agent.head, head.in, head.out, head.cipher) < 0)
        message_fatal("cannot start: %s", strerror(errno));
    signals_watch(&agent.signals);
    send_hello(&agent);
    if (!is_fork)
        heartbeat_set(&agent.heartbeat, FALLBACK_TIMEOUT_SECONDS);

    ev_run(EV_DEFAULT, 0);
    local_job_destroy(agent.job);
    attach_listener_destroy(agent.signals.listener);
    gpu_list_destroy(agent.gpu_list);
    process_kill_descendants(PROCESS_SPARE_NONE); /* a child that was listing GPUs may be stuck */
    file_receiver_destroy(agent.files);
    reaper_remove_files();
    channel_free(&agent.head);
    return 0;
}
