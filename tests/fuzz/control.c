/* control.c - agents send frames to the head's channels, decoders and RPC server.
 * Each part of an input is a byte that chooses a host, one that chooses a step, and its bytes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/control/file_header.h"
#include "launcher/control/launch_message.h"
#include "launcher/control/library_use.h"
#include "launcher/head/report/outcome.h"
#include "launcher/head/report/profile_report.h"
#include "launcher/head/service/rpc_server.h"
#include "launcher/job/spawned_job.h"
#include "launcher/plan/gpus.h"
#include "tests/fuzz/fuzz.h"

/* A frame that the agent's own channel sends keeps a true length, however it is mutated. */
enum step { WRITE_BYTES, SEND_FRAME, HANG_UP, STEPS };
enum { HOSTS = 3 };

static struct agent_link links[HOSTS];
static struct channel agents[HOSTS];
static struct rpc_server *server;
static struct profile_report *profile;

/* This stands in for agent_link.c, which would start processes. */
void agent_link_release(struct agent_link *link)
{
    channel_close(&link->channel);
}

static void check_launch(struct wire_reader *body)
{
    struct launch_message launch;
    int length = (int)body->left;
    launch_message_decode(body, &launch);
    assert(launch.rank_count <= length);
    for (int i = 0; !body->failed && i < launch.rank_count; i++) {
        const struct launch_rank *rank = &launch.ranks[i];
        assert(rank->rank < launch.job_size && rank->program->argv.count);
        assert(launch_message_local_rank(&launch, rank->rank) == i);
    }
    launch_message_free(&launch);
}

static void check_host_info(struct wire_reader *body)
{
    struct host_info host_info = { 0 };
    int length = (int)body->left;
    host_info_decode(body, &host_info);
    assert(host_info.topology.count <= length);
    assert(body->failed || (host_info.topology.count > 0 && host_info.cpu_quota > 0));
    host_info_free(&host_info);
}

/* It is the end of a hello. */
static void check_host_network(struct wire_reader *body)
{
    struct host_network network;
    int length = (int)body->left;
    host_network_decode(body, &network);
    assert(network.interface_count <= length && network.jax_port >= JAX_FIRST_PORT);
    host_network_free(&network);
}

static void check_gpus(struct wire_reader *body)
{
    struct job job = { .sections = &(struct section){ .rank_count = 2 }, .gpus_per_rank = 2 };
    struct placed_rank ranks[] = { { .next_on_host = 1, .cpus = "1-2" }, { .local_rank = 1 } };
    struct placement placement = { COUNT_OF(ranks), ranks, .ranks_on = (int[]){ 2 },
                                   .first_on = (int[]){ 0 } };
    int rc = gpus_place(&job, &placement, 0, body, &(struct cause){ "" });
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        assert((rc == 0) == (ranks[i].gpus != NULL));
        free(ranks[i].gpus);
    }
}

static void check_ending(struct wire_reader *body)
{
    struct ending ending = ending_decode(body, HOSTS);
    struct outcome outcome = { .inits = 1 };
    if (!body->failed)
        outcome_rank_ended(&outcome, &ending, "here", "there");
    assert(body->failed || (outcome.failure.rank < HOSTS && outcome.failure.status <= 255));
    outcome_free(&outcome);
}

static void check_library(struct wire_reader *body)
{
    struct library_use use = library_use_decode(body, HOSTS);
    assert(use.rank < HOSTS && use.turn >= 0 && use.kind < LIBRARY_KINDS && use.detail);
}

static void check_file(struct wire_reader *body)
{
    struct file_header header = file_header_decode(body);
    const char *name = header.name;
    assert(body->failed || (header.size >= 0 && *name && *name != '/' && !strstr(name, "/../") &&
                            !text_starts_with(name, "../")));
}

static int host_of(struct channel *channel)
{
    return (int)(CONTAINER_OF(channel, struct agent_link, channel) - links);
}

static void on_frame(struct channel *channel, enum control_type type, struct wire_reader *frame)
{
    char *copy = fuzz_copy(frame->next, frame->left);
    struct wire_reader body = { copy, frame->left, false };
    if (type == CONTROL_LAUNCH)
        check_launch(&body);
    else if (type == CONTROL_RANK_ENDED)
        check_ending(&body);
    else if (type == CONTROL_LIBRARY)
        check_library(&body);
    else if (type == CONTROL_PROFILE)
        profile_report_take(profile, host_of(channel), &body);
    else if (type == CONTROL_FILE)
        check_file(&body);
    else if (type == CONTROL_HOST_INFO)
        check_host_info(&body);
    else if (type == CONTROL_HELLO)
        check_host_network(&body);
    else if (type == CONTROL_GPUS)
        check_gpus(&body);
    else if (type == CONTROL_PIECE || type == CONTROL_CALL || type == CONTROL_ANSWER)
        rpc_server_receive(server, host_of(channel), type, &body);
    else if (type == CONTROL_DONE)
        rpc_server_host_done(server, host_of(channel), wire_get_u32(&body));
    frame->failed = body.failed;
    free(copy);
}

static void on_lost(struct channel *channel, const char *why)
{
    rpc_server_host_done(server, host_of(channel), false);
}

static void on_frame_from_head(struct channel *agent, enum control_type type,
                               struct wire_reader *body)
{
}

static void on_head_lost(struct channel *agent, const char *why)
{
    assert(!why); /* the head sends nothing malformed, whatever it is sent */
}

static void take_step(struct wire_reader part, const int *agent_fds)
{
    int host = fuzz_take_choice(&part, HOSTS);
    enum step step = fuzz_take_choice(&part, STEPS);
    if (step == HANG_UP) {
        channel_close(&agents[host]);
    } else if (step == SEND_FRAME) {
        enum control_type type = fuzz_take_choice(&part, 256);
        channel_send(&agents[host], type, part.next, part.left);
    } else if (agents[host].is_open) {
        (void)send(agent_fds[host], part.next, part.left, 0); /* the head may have hung up */
    }
    ev_run(EV_DEFAULT, EVRUN_NOWAIT);
}

/* mpirun's host counts as none of the job's, so that no file is read. */
static void on_spawn(struct rpc_universe *universe, const struct job *job, int host,
                     struct rpc *caller, uint32_t call_id, struct wire_reader *body)
{
    struct spawn_request request;
    spawn_request_decode(body, &request);
    if (!body->failed) {
        struct section parent = { .program.argv = { (char *[]){ "a", NULL }, 1 } };
        struct job child;
        spawned_job_begin(&child, job);
        child.policy.skips_local = true;
        int rc = spawned_job_finish(&child, &request,
                                    (struct spawner){ job, &parent, job->hosts.items[host] },
                                    &(struct cause){ "" });
        for (int i = 0; rc == 0 && i < child.section_count; i++)
            assert(child.sections[i].rank_count > 0 &&
                   child.sections[i].rank_count <= request.programs[i].rank_count);
        spawned_job_free(&child);
    }
    spawn_request_free(&request);
}

static int connect_agent(int host)
{
    int ends[2];
    links[host] = (struct agent_link){ .channel = { .on_frame = on_frame, .on_lost = on_lost } };
    agents[host] = (struct channel){ .on_frame = on_frame_from_head, .on_lost = on_head_lost };
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ||
        channel_open(&links[host].channel, ends[0], ends[0], NULL) < 0 ||
        channel_open(&agents[host], ends[1], ends[1], NULL) < 0)
        abort();
    links[host].channel.is_resumable = host == 0;
    return ends[1];
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static struct job job;
    static struct placed_rank ranks[] = {
        { .host = 0 }, { .host = 1 }, { .host = 2 }, { .host = 0, .section = 1, .local_rank = 1 }
    };
    struct placement placement = { COUNT_OF(ranks), ranks, .ranks_on = (int[HOSTS]){ 2, 1, 1 } };
    if (!job.hosts.count) {
        hosts_add_list(&job.hosts, "localhost,b,c", &(struct cause){ "" });
        signal(SIGPIPE, SIG_IGN);
        ev_default_loop(EVFLAG_NOENV | EVBACKEND_POLL);
    }

    int agent_fds[HOSTS];
    for (int host = 0; host < HOSTS; host++)
        agent_fds[host] = connect_agent(host);
    struct rpc_universe universe = { .on_spawn = on_spawn };
    server = rpc_server_create(&universe, &job, &placement, links);
    profile = profile_report_create(&job, &placement);
    for (struct wire_reader input = { data, size, false }, part; fuzz_take_part(&input, &part);)
        take_step(part, agent_fds);
    for (int host = 0; host < HOSTS; host++)
        rpc_server_host_done(server, host, true);
    rpc_server_destroy(server);
    struct profile_report *parent = profile_report_create(&job, &placement);
    profile_report_merge(parent, profile);
    profile_report_destroy(parent);
    profile_report_destroy(profile);
    for (int host = 0; host < HOSTS; host++) {
        channel_free(&links[host].channel);
        channel_free(&agents[host]);
    }
    return 0;
}
