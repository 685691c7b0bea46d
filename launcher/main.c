/* main.c - mpirun's entry point. One program is the head (head/head.h), an agent (agent/agent.h),
 * a worker, the head's watchdog, a singleton's proxy, an agent's child that lists GPUs or a rank of
 * --check-network, as its first argument says. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "config.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/connect.h"
#include "launcher/agent/gpu_list.h"
#include "launcher/agent/job_folder.h"
#include "launcher/agent/swap.h"
#include "launcher/agent/worker.h"
#include "launcher/control/control.h"
#include "launcher/head/backend/watchdog.h"
#include "launcher/head/head.h"
#include "launcher/head/singleton.h"
#include "launcher/job/help.h"
#include "launcher/job/network_job.h"
#include "launcher/job/options.h"
#include "launcher/os/installation.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"
#include "pmi/pmix/accept_shim.h"
#include "pmi/singleton.h"

static int run_job(struct job *job)
{
    struct head *head = head_create();
    int status = head_run(head, job);
    /* The job is over, so a late signal must not replace its exit status. */
    sigset_t all;
    sigfillset(&all);
    (void)sigprocmask(SIG_BLOCK, &all, NULL); /* It fails only for invalid arguments. */
    head_destroy(head);
    return status;
}

/* Does what the command line asks for, and returns the exit status. */
static int act(struct job *job)
{
    if (job->action == JOB_RUN)
        return run_job(job);
    if (job->action == JOB_SHOW_VERSION) /* Callers look for "Open MPI" to choose a dialect. */
        printf("mpirun (%s) %s\nIt accepts Open MPI command lines.\n", PACKAGE_NAME,
               PACKAGE_VERSION);
    else
        help_print(stdout, job->action == JOB_SHOW_ALL_HELP);
    if (fflush(stdout) == 0)
        return 0;
    message("cannot write to stdout: %s", strerror(errno));
    return STATUS_FAILED;
}

/* A shell changes some variables, and drops those with names such as a.b, but the ranks are owed
 * the originals. The shell is this process's parent. */
static void restore_variables(void)
{
    char path[32];
    struct buffer all = { 0 };
    snprintf(path, sizeof path, "/proc/%d/environ", getppid());
    if (buffer_read_file(&all, path, INT_MAX) == 0) {
        char *end = buffer_bytes(&all) + buffer_length(&all);
        for (char *name = buffer_bytes(&all), *next; name < end; name = next) {
            next = name + strlen(name) + 1;
            char *value = name;
            strsep(&value, "=");
            if (value)
                (void)setenv(name, value, 1); /* It refuses only an empty name. */
        }
    }
    buffer_free(&all);
}

/* `words` are those after AGENT_OPTION. They say that a shell has started the agent, or how to
 * connect back, if there are any. */
static int be_agent(char **words)
{
    const char *copied_into = "";
    if (words[0] && strcmp(words[0], FROM_SHELL_OPTION) == 0 && words[1]) {
        copied_into = words[1];
        words += 2;
        restore_variables();
    }
    struct head_connection head;
    struct cause cause;
    message_set_origin(AGENT_NAME);
    if (connect_to_head(words, &head, &cause) < 0)
        message_fatal("%s", cause.text);
    int rc = reaper_fork_agent(head.in);
    if (rc < 0 || (*copied_into && (rc = job_folder_adopt(copied_into)) < 0))
        message_fatal("cannot start: %s", process_describe_error(-rc));
    return agent_run(head, false);
}

/* Becomes a rank of --check-network, with the library in this folder. */
static _Noreturn void check_network(const char *folder)
{
    accept_shim_disable(); /* A fabric may use sockets. */
    char *path = alloc_format("%s/" INSTALLATION_CORE, folder);
    void *library = dlopen(path, RTLD_NOW);
    void (*run)(void) = library ? dlsym(library, "muster_check_network") : NULL;
    if (run)
        run();
    message_abort(STATUS_CANNOT_RUN, "--check-network needs Muster's library: %s", dlerror());
}

int main(int argc, char **argv)
{
    message_set_origin("mpirun");
    int rc = process_prepare();
    if (rc < 0 || (rc = swap_undo()) < 0)
        message_fatal("cannot start: %s", strerror(-rc));
    if (argc >= 2 && strcmp(argv[1], AGENT_OPTION) == 0)
        return be_agent(argv + 2);
    if (argc >= 2 && strcmp(argv[1], WORKER_OPTION) == 0)
        return worker_run(argv + 2);
    if (argc == 2 && strcmp(argv[1], PROTOCOL_OPTION) == 0)
        return printf("%d\n", CONTROL_VERSION) < 0;
    if (argc == 2 && strcmp(argv[1], GPU_LIST_OPTION) == 0)
        gpu_list_answer();
    if (argc == 2 && strcmp(argv[1], WATCHDOG_OPTION) == 0)
        return watchdog_run();
    if (argc == 2 && strcmp(argv[1], SINGLETON_PROXY_OPTION) == 0)
        return singleton_run_proxy();
    if (argc == 3 && strcmp(argv[1], NETWORK_JOB_OPTION) == 0)
        check_network(argv[2]);

    struct job job;
    struct cause cause;
    bool is_for_singleton = argc == 2 && strcmp(argv[1], SINGLETON_OPTION) == 0;
    pid_t parent = getppid();
    rc = is_for_singleton ? singleton_describe_job(&job, &cause)
                          : options_parse(argv + (argc > 0), &job, &cause);
    int status = rc == 0 ? act(&job) : head_refuse(&job, cause.text);
    if (is_for_singleton)
        singleton_finish_job(&job, parent, status);
    options_free(&job);
    return status;
}
