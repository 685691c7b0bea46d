#include "launcher/agent/gpu_list.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/cuda.h"
#include "launcher/control/environment.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

enum { ERROR_NO_DEVICE = 100, MAX_ANSWER_BYTES = 1 << 20 };

struct gpu_list {
    struct channel *head;
    struct launch_message launch; /* it gives the child its environment */
    bool is_fork;
    int fd;      /* a memfd for the child's answer; or -1 */
    int seconds; /* the child's time limit */
    ev_child child;
    ev_timer limit;
};

static int count_devices(struct cause *cause)
{
    int count = 0, rc = cuda_load(cause);
    if (rc < 0)
        return rc;
    CUresult error = cu.Init(0);
    if (error == CUDA_SUCCESS)
        error = cu.DeviceGetCount(&count);
    if (error != CUDA_SUCCESS && error != ERROR_NO_DEVICE)
        return cause_set(cause, -EIO, "CUDA's driver fails with %s", cuda_error_name(error));
    return count;
}

static char *cpus_near(int ordinal)
{
    CUdevice device;
    char address[32];
    bool is_known = cu.DeviceGet(&device, ordinal) == CUDA_SUCCESS &&
                    cu.DeviceGetPCIBusId(address, sizeof address, device) == CUDA_SUCCESS;
    return is_known ? cpus_local_to(address) : alloc_format("%s", "");
}

void gpu_list_answer(void)
{
    struct cause cause = { "" };
    struct buffer answer = { 0 };
    struct strings listed = { 0 };
    const char *visible = getenv(VISIBLE_GPUS_VARIABLE);
    strings_add_words(&listed, visible ? visible : "", ", ");
    int count = count_devices(&cause), instances = 0;
    /* The driver may show a process only one of the MIG instances that the variable lists. Each can
     * still go to a rank of its own, so then the variable is believed. */
    while ((size_t)instances < listed.count && text_starts_with(listed.items[instances], "MIG-"))
        instances++;
    /* So is Slurm's list, for GPUs that CUDA does not know. */
    if (*cause.text && listed.count && getenv("SLURM_JOB_ID")) {
        *cause.text = '\0';
        instances = (int)listed.count;
    }
    bool hides_some = !*cause.text && count < instances;
    wire_put_text(&answer, cause.text);
    for (int i = 0; i < (hides_some ? instances : count); i++) {
        char *ordinal = alloc_format("%d", i), *cpus = hides_some ? NULL : cpus_near(i);
        wire_put_text(&answer, (size_t)i < listed.count ? listed.items[i] : ordinal);
        wire_put_text(&answer, cpus ? cpus : "");
        free(ordinal);
        free(cpus);
    }
    bool is_written = buffer_write(&answer, STDIN_FILENO) > 0 && !buffer_length(&answer);
    _exit(is_written ? 0 : STATUS_FAILED);
}

/* Without an exec, dlopen would search the agent's LD_LIBRARY_PATH and not the ranks'. */
static int exec_child(void *context)
{
    const struct gpu_list *query = context;
    struct rank_facts facts = {
        .pmi_fd = -1, .has_defaults = query->is_fork, .wait_table_fd = -1, .rejoin_address = ""
    };
    if (environment_apply(&query->launch, &facts) == 0)
        process_exec(OWN_PROGRAM, (char *[]){ AGENT_NAME, GPU_LIST_OPTION, NULL });
    return STATUS_CANNOT_RUN;
}

/* Frees the text. */
static void report_problem(const struct gpu_list *query, char *text)
{
    wire_put_text(channel_begin(query->head, CONTROL_GPUS), text);
    channel_end(query->head);
    free(text);
}

static void on_limit(struct ev_loop *loop, ev_timer *limit, int events)
{
    struct gpu_list *query = CONTAINER_OF(limit, struct gpu_list, limit);
    ev_child_stop(loop, &query->child); /* the agent kills the child as it exits */
    report_problem(query, alloc_format("CUDA's driver did not answer in %d s (--launch-timeout)",
                                       query->seconds));
}

static void on_child_exit(struct ev_loop *loop, ev_child *child, int events)
{
    struct gpu_list *query = CONTAINER_OF(child, struct gpu_list, child);
    ev_child_stop(loop, child);
    ev_timer_stop(loop, &query->limit);
    struct buffer answer = { 0 };
    if (WIFSIGNALED(child->rstatus))
        report_problem(query, alloc_format("the process that asks CUDA's driver was killed by %s",
                                           process_signal_name(WTERMSIG(child->rstatus))));
    else if (child->rstatus || lseek(query->fd, 0, SEEK_SET) < 0 ||
             buffer_read(&answer, query->fd, MAX_ANSWER_BYTES) <= 0)
        report_problem(
            query, alloc_format("the process that asks CUDA's driver left no answer (status %d)",
                                WEXITSTATUS(child->rstatus)));
    else
        channel_send(query->head, CONTROL_GPUS, buffer_bytes(&answer), buffer_length(&answer));
    buffer_free(&answer);
}

static int start_child(struct gpu_list *query)
{
    if ((query->fd = memfd_create("muster-gpus", MFD_CLOEXEC)) < 0)
        return -errno;
    pid_t pid = process_start(
        &(struct process_request){ .stdio = { query->fd, STDERR_FILENO, STDERR_FILENO },
                                   .run = exec_child,
                                   .context = query });
    if (pid < 0)
        return pid;
    ev_child_init(&query->child, on_child_exit, pid, 0);
    ev_child_start(EV_DEFAULT, &query->child);
    ev_timer_init(&query->limit, on_limit, query->seconds, 0);
    ev_timer_start(EV_DEFAULT, &query->limit);
    return 0;
}

struct gpu_list *gpu_list_create(struct channel *head, struct wire_reader *body, bool is_fork)
{
    struct gpu_list *query = alloc_zeroed(1, sizeof *query);
    *query = (struct gpu_list){ .head = head, .is_fork = is_fork, .fd = -1 };
    query->seconds = wire_get_below(body, INT_MAX);
    launch_message_decode(body, &query->launch);
    int rc = body->failed ? 0 : start_child(query);
    if (rc < 0)
        report_problem(query, alloc_format("CUDA's driver cannot be asked: %s", strerror(-rc)));
    return query;
}

void gpu_list_destroy(struct gpu_list *query)
{
    if (!query)
        return;
    ev_child_stop(EV_DEFAULT, &query->child);
    ev_timer_stop(EV_DEFAULT, &query->limit);
    if (query->fd >= 0)
        close(query->fd);
    launch_message_free(&query->launch);
    free(query);
}
