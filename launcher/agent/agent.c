#include "launcher/agent/agent.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/message.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "config.h"
#include "launcher/agent/attach.h"
#include "launcher/agent/gpu_list.h"
#include "launcher/agent/job_folder.h"
#include "launcher/agent/local_job.h"
#include "launcher/agent/rank_states.h"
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

static const int forwarded_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 };

struct agent {
    struct channel head;
    struct heartbeat heartbeat;
    bool is_fork;
    bool is_relay;     /* for another agent on this host */
    bool may_reattach; /* The head has said so. */
    uint16_t warning_port;
    struct attach_listener *listener; /* or NULL */
    struct gpu_list *gpu_list;        /* NULL until the head asks for it */
    struct file_receiver *files;      /* NULL until the head sends one */
    struct local_job *job;            /* NULL until the launch */
    ev_signal signals[COUNT_OF(forwarded_signals)], suspend, resume;
    bool is_in_slurm;           /* which signals all of a step's processes by itself */
    int64_t signalled_at[NSIG]; /* by Slurm, and not yet by the head */
    int64_t terminated_at;      /* when Slurm last sent SIGTERM; or 0 */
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

/* A fork of the head sees its channel close if the head dies, so it needs no timeout. */
static void on_tick(struct heartbeat *heartbeat)
{
    const struct agent *agent = CONTAINER_OF(heartbeat, struct agent, heartbeat);
    bool lease_has_ended =
        agent->job && heartbeat->lease_ends && heartbeat->ticks >= heartbeat->lease_ends;
    if ((heartbeat->silent_ticks < HEARTBEAT_TICKS && !lease_has_ended) || agent->is_fork)
        return;
    if (agent->job) /* This comes first, since a write to a stream that is cut off may block. */
        ranks_signal(agent->job->ranks, SIGKILL, true);
    message("it heard nothing from mpirun for %d s, and ended its ranks", heartbeat->timeout);
    ev_break(EV_DEFAULT, EVBREAK_ALL);
}

static void on_attach(struct agent *agent, struct wire_reader *body)
{
    if ((agent->is_relay = attach_relay(&agent->head, body)))
        ev_timer_stop(EV_DEFAULT, &agent->heartbeat.timer);
}

static void on_may_reattach(struct agent *agent, struct wire_reader *body)
{
    agent->may_reattach = true;
    agent->warning_port = (uint16_t)wire_get_below(body, UINT16_MAX + 1);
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

/* If Slurm has signalled the whole job, mpirun passes on what the ranks have had already. */
static void on_signal_frame(struct agent *agent, struct wire_reader *body)
{
    int signal = wire_get_below(body, NSIG);
    bool ending = wire_get_u32(body);
    if (body->failed)
        return;
    int64_t at = agent->signalled_at[signal];
    bool is_repeat = at && (ending || now_ns() - at < 2 * NS_PER_SECOND);
    agent->signalled_at[signal] = 0;
    ranks_signal(agent->job->ranks, is_repeat ? 0 : signal, ending);
}

static void on_frame_for_job(struct agent *agent, enum control_type type, struct wire_reader *body)
{
    struct local_job *job = agent->job;
    switch (type) {
    case CONTROL_ASK_STATES:
        rank_states_report(&agent->head, job);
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
    case CONTROL_SIGNAL:
        on_signal_frame(agent, body);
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
    if (!agent->terminated_at || !ranks_are_running(agent->job->ranks) ||
        now_ns() - agent->terminated_at > agent->job->launch.grace * NS_PER_SECOND)
        ev_break(loop, EVBREAK_ALL);
}

static void on_head_lost(struct channel *channel, const char *why)
{
    struct agent *agent = CONTAINER_OF(channel, struct agent, head);
    if (channel->is_open && agent->may_reattach) {
        if (!agent->heartbeat.timeout) /* The head's next heartbeat lifts this. */
            heartbeat_set(&agent->heartbeat, FALLBACK_TIMEOUT_SECONDS);
        return;
    }
    channel_close(channel);
    if (why)
        message("lost the launcher: %s", why);
    if (!agent->is_in_slurm || agent->is_fork || !agent->job ||
        !ranks_are_running(agent->job->ranks)) {
        ev_break(EV_DEFAULT, EVBREAK_ALL);
        return;
    }
    rank_output_ignore_window(agent->job->output);
    ev_timer_init(&agent->headless, on_headless, SLURM_SIGNAL_SECONDS, SLURM_SIGNAL_SECONDS);
    ev_timer_start(EV_DEFAULT, &agent->headless);
}

/* The ranks get the signal. If it ends them, the head ends the job as for any other failure. */
static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    struct agent *agent = watcher->data;
    int signal = watcher->signum;
    if (agent->is_relay)
        return;
    if (signal == SIGTERM)
        agent->terminated_at = now_ns();
    if (signal == SIGTERM && !agent->is_in_slurm) {
        channel_send(&agent->head, CONTROL_PREEMPTED, NULL, 0);
        attach_listener_warn_head(agent->listener, agent->warning_port);
        agent->signalled_at[signal] = now_ns();
    }
    if (agent->job && agent->is_in_slurm)
        agent->signalled_at[signal] = now_ns();
    else if (agent->job)
        ranks_signal(agent->job->ranks, signal, false);
    else if (signal != SIGUSR1 && signal != SIGUSR2)
        ev_break(loop, EVBREAK_ALL);
}

/* Slurm suspends a job by SIGTSTP, and SIGSTOP a little later. mpirun may be outside the job, and
 * must not take the silence for a lost host. */
static void on_suspend_or_resume(struct ev_loop *loop, ev_signal *watcher, int events)
{
    struct agent *agent = watcher->data;
    wire_put_u32(channel_begin(&agent->head, CONTROL_SUSPENDED), watcher->signum == SIGTSTP);
    channel_end(&agent->head);
}

static void watch_signal(struct agent *agent, ev_signal *watcher, int signal,
                         void (*handle)(struct ev_loop *, ev_signal *, int))
{
    ev_signal_init(watcher, handle, signal);
    watcher->data = agent;
    ev_signal_start(EV_DEFAULT, watcher);
}

static void watch_signals(struct agent *agent)
{
    for (size_t i = 0; i < COUNT_OF(forwarded_signals); i++)
        watch_signal(agent, &agent->signals[i], forwarded_signals[i], on_signal);
    if (agent->is_in_slurm) {
        watch_signal(agent, &agent->suspend, SIGTSTP, on_suspend_or_resume);
        watch_signal(agent, &agent->resume, SIGCONT, on_suspend_or_resume);
    }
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
    host_network_describe(!is_fork, hello);
    if (!is_fork)
        agent->listener = attach_listener_create(head, hello);
    channel_end(head);
    head->is_resumable = agent->listener;
}

int agent_run(struct head_connection head, bool is_fork)
{
    /* A process has one agent. Its signal watchers stay active until the process exits, so that a
     * late signal cannot interrupt the cleaning up. */
    static struct agent agent;
    agent = (struct agent){
        .head = { .on_frame = on_frame, .on_lost = on_head_lost },
        .heartbeat = { .channel = &agent.head, .on_tick = on_tick },
        .is_fork = is_fork,
        .is_in_slurm = getenv("SLURM_TASK_PID"),
    };
    message_set_origin(AGENT_NAME);
    /* As a subreaper the agent inherits the ranks' orphans, and so can end them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || prctl(PR_SET_NAME, AGENT_NAME) < 0 ||
        !ev_default_loop(EVFLAG_NOENV) ||
        channel_open(&agent.head, head.in, head.out, head.cipher) < 0)
        message_fatal("cannot start: %s", strerror(errno));
    watch_signals(&agent);
    send_hello(&agent);
    if (!is_fork)
        heartbeat_set(&agent.heartbeat, FALLBACK_TIMEOUT_SECONDS);

    ev_run(EV_DEFAULT, 0);
    local_job_destroy(agent.job);
    attach_listener_destroy(agent.listener);
    gpu_list_destroy(agent.gpu_list);
    process_kill_descendants(PROCESS_SPARE_NONE); /* a child that was listing GPUs may be stuck */
    file_receiver_destroy(agent.files);
    reaper_remove_files();
    channel_free(&agent.head);
    return 0;
}
