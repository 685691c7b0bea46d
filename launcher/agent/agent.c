#include "launcher/agent/agent.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/message.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "common/wait_table.h"
#include "config.h"
#include "launcher/agent/gpu_list.h"
#include "launcher/agent/pmi/pmi_service.h"
#include "launcher/agent/rank_input.h"
#include "launcher/agent/rank_output.h"
#include "launcher/agent/rank_states.h"
#include "launcher/agent/ranks.h"
#include "launcher/control/environment.h"
#include "launcher/control/notify.h"
#include "launcher/os/host_info.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

/* The timeout until the head has named its own. */
enum { FIRST_TIMEOUT_SECONDS = 60 };

/* How one agent tells another that the head is alive. By default it does nothing. */
enum { VOUCHING_SIGNAL = SIGURG };

static const int passed_on[] = { SIGTERM, SIGINT, SIGHUP };

static struct {
    struct channel head;
    bool is_fork, launched;
    struct heartbeat heartbeat;
    struct launch_message launch;
    int wait_table;
    ev_signal signals[COUNT_OF(passed_on)], vouching;
} agent;

/* A remote agent has inherited neither Muster's settings nor libpmix's. */
static void adopt_settings(void)
{
    int rc = environment_adopt_settings(&agent.launch);
    const char *name = setting_text(SETTING_AGENT_NAME);
    if (rc < 0 || (*name && prctl(PR_SET_NAME, name) < 0))
        message_fatal("cannot take the job's settings: %s", strerror(rc < 0 ? -rc : errno));
}

static void on_launch(struct wire_reader *body)
{
    agent.launched = true;
    launch_message_decode(body, &agent.launch);
    if (body->failed)
        return;
    adopt_settings();
    pmi_service_open(&agent.head, &agent.launch);
    rank_input_open(&agent.head);
    rank_output_open(&agent.head, agent.launch.rank_count);
    agent.wait_table = wait_table_create(agent.launch.rank_count); /* ranks can do without */
    ranks_start(&agent.heartbeat, &agent.launch, agent.is_fork, agent.wait_table);
}

static void on_ask_host_info(struct wire_reader *body)
{
    struct host_info host_info;
    struct cause cause;
    if (host_info_gather(&host_info, wire_get_u32(body), &cause) < 0) {
        notify_cannot_start(&agent.head, STATUS_CANNOT_RUN, "place ranks", cause.text);
    } else {
        host_info_encode(&host_info, channel_begin(&agent.head, CONTROL_HOST_INFO));
        channel_end(&agent.head);
    }
    host_info_free(&host_info);
}

static void on_hold(struct wire_reader *body)
{
    int local_rank = wire_get_below(body, agent.launch.rank_count);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    rank_output_hold(local_rank, stream, wire_get_u32(body));
}

static void on_heartbeat(struct wire_reader *body)
{
    int timeout = wire_get_below(body, INT_MAX);
    if (timeout != agent.heartbeat.timeout)
        heartbeat_set(&agent.heartbeat, timeout);
}

/* A fork of the head learns of its death for certain, so it may be silent for any time. */
static void on_tick(struct heartbeat *heartbeat)
{
    if (heartbeat->silent_ticks < HEARTBEAT_TICKS || agent.is_fork)
        return;
    message("it heard nothing from mpirun for %d s, and ended its ranks", heartbeat->timeout);
    ev_break(EV_DEFAULT, EVBREAK_ALL);
}

static void on_vouch(struct wire_reader *body)
{
    pid_t pid = wire_get_below(body, INT_MAX);
    /* Its name tells nothing, since agent_name may have changed it. */
    if (procfs_has_first_argument(pid, AGENT_OPTION) && !procfs_status(pid).is_stopped &&
        kill(pid, VOUCHING_SIGNAL) == 0)
        channel_send(&agent.head, CONTROL_AGENT_ALIVE, NULL, 0);
}

static void on_vouched_for(struct ev_loop *loop, ev_signal *watcher, int events)
{
    agent.head.has_heard = true;
}

static void on_frame(struct channel *channel, enum control_type type, struct wire_reader *body)
{
    bool precedes_launch = type == CONTROL_LAUNCH || type == CONTROL_ASK_HOST_INFO ||
                           type == CONTROL_LIST_GPUS || type == CONTROL_CHECK_AGENT;
    if (type != CONTROL_HEARTBEAT && agent.launched == precedes_launch) {
        body->failed = true;
        return;
    }
    switch (type) {
    case CONTROL_HEARTBEAT:
        on_heartbeat(body);
        break;
    case CONTROL_CHECK_AGENT:
        on_vouch(body);
        break;
    case CONTROL_ASK_STATES:
        rank_states_report(channel, agent.launch.rank_count, agent.wait_table);
        break;
    case CONTROL_ASK_HOST_INFO:
        on_ask_host_info(body);
        break;
    case CONTROL_LIST_GPUS:
        gpu_list_begin(channel, body, agent.is_fork);
        break;
    case CONTROL_OUTPUT_HOLD:
        on_hold(body);
        break;
    case CONTROL_LAUNCH:
        on_launch(body);
        break;
    case CONTROL_INPUT:
        rank_input_give(body->next, body->left);
        break;
    case CONTROL_OUTPUT_TAKEN:
        rank_output_taken((size_t)wire_get_below(body, INT_MAX));
        break;
    case CONTROL_SIGNAL: {
        int signal = wire_get_below(body, NSIG);
        bool ending = wire_get_u32(body);
        if (!body->failed)
            ranks_signal(signal, ending);
        break;
    }
    case CONTROL_PIECE:
    case CONTROL_CALL:
    case CONTROL_ANSWER:
        pmi_service_receive(type, body);
        break;
    default:
        body->failed = true;
    }
}

static void on_head_lost(struct channel *channel, const char *why)
{
    if (why)
        message("lost the launcher: %s", why);
    ev_break(EV_DEFAULT, EVBREAK_ALL);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    if (agent.launched)
        ranks_signal(watcher->signum, false); /* the head decides what their ending means */
    else
        ev_break(loop, EVBREAK_ALL);
}

int agent_run(int in, int out, bool is_fork)
{
    message_set_origin(AGENT_NAME);
    agent.is_fork = is_fork;
    agent.head = (struct channel){ .on_frame = on_frame, .on_lost = on_head_lost };
    /* As subreaper it inherits the ranks' orphans, and so can end them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || prctl(PR_SET_NAME, AGENT_NAME) < 0 ||
        !ev_default_loop(EVFLAG_NOENV) || channel_open(&agent.head, in, out) < 0)
        message_fatal("cannot start: %s", strerror(errno));
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        ev_signal_init(&agent.signals[i], on_signal, passed_on[i]);
        ev_signal_start(EV_DEFAULT, &agent.signals[i]);
    }
    ev_signal_init(&agent.vouching, on_vouched_for, VOUCHING_SIGNAL);
    ev_signal_start(EV_DEFAULT, &agent.vouching);
    struct buffer *hello = channel_begin(&agent.head, CONTROL_HELLO);
    wire_put_u32(hello, CONTROL_VERSION);
    wire_put_text(hello, PACKAGE_VERSION);
    wire_put_u32(hello, (uint32_t)getpid());
    channel_end(&agent.head);
    agent.heartbeat = (struct heartbeat){ .channel = &agent.head, .on_tick = on_tick };
    if (!is_fork)
        heartbeat_set(&agent.heartbeat, FIRST_TIMEOUT_SECONDS);

    ev_run(EV_DEFAULT, 0);
    ranks_close();
    rank_input_close();
    rank_output_close();
    pmi_service_close();
    reaper_remove_files();
    launch_message_free(&agent.launch);
    channel_free(&agent.head);
    return 0;
}
