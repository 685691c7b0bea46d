/* main.c - mpirun's entry point. One program is the head (head/head.h), an agent (agent/agent.h)
 * or an agent's child that lists GPUs, as its first argument says. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "config.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/connect.h"
#include "launcher/agent/gpu_list.h"
#include "launcher/agent/swap.h"
#include "launcher/control/control.h"
#include "launcher/head/head.h"
#include "launcher/job/help.h"
#include "launcher/job/options.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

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

/* `words` are those after AGENT_OPTION. They say how to connect back, if there are any. */
static int be_agent(char **words)
{
    int in, out;
    struct cause cause;
    message_set_origin(AGENT_NAME);
    if (connect_to_head(words, &in, &out, &cause) < 0)
        message_fatal("%s", cause.text);
    int rc = reaper_fork_agent(in);
    if (rc < 0)
        message_fatal("cannot start: %s", process_describe_error(-rc));
    return agent_run(in, out, false);
}

int main(int argc, char **argv)
{
    message_set_origin("mpirun");
    int rc = process_prepare();
    if (rc < 0 || (rc = swap_undo()) < 0)
        message_fatal("cannot start: %s", strerror(-rc));
    if (argc >= 2 && strcmp(argv[1], AGENT_OPTION) == 0)
        return be_agent(argv + 2);
    if (argc == 2 && strcmp(argv[1], GPU_LIST_OPTION) == 0)
        gpu_list_answer();

    struct job job;
    struct cause cause;
    int status = options_parse(argv + (argc > 0), &job, &cause) == 0
                     ? act(&job)
                     : head_refuse(&job, cause.text);
    options_free(&job);
    return status;
}
