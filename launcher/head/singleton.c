#include "launcher/head/singleton.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "launcher/job/options.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"
#include "pmi/singleton.h"

/* A pipe or a lock of the parent's must end when the parent closes it. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        message_fatal("cannot list /proc/self/fd: %s", strerror(errno));
    int fd;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (text_to_int(entry->d_name, SINGLETON_FD + 1, INT_MAX, &fd) && fd != dirfd(folder))
            close(fd);
    closedir(folder);
}

int singleton_describe_job(struct job *job, struct cause *cause)
{
    close_inherited();
    struct strings words = { 0 };
    strings_add_words(&words, "--stdin none -n 1 " OWN_PROGRAM " " SINGLETON_PROXY_OPTION, " ");
    int rc = options_parse(words.items, job, cause);
    strings_free(&words);
    if (rc < 0 || (!job->hosts.local && (rc = hosts_add_list(&job->hosts, "localhost", cause)) < 0))
        return rc;
    /* The parent is where it is, and cannot be started again. */
    job->hosts.local->is_local = job->is_for_singleton = true;
    job->max_restarts = job->gpus_per_rank = job->cpus_per_task = 0;
    job->dry_run = job->shows_map = job->shows_hosts = false;
    return 0;
}

void singleton_finish_job(const struct job *job, pid_t parent, int status)
{
    /* Ctrl-C has reached the parent too, which may outlive it. */
    if (job->is_for_singleton && status && status != STATUS_SIGNAL_BASE + SIGINT &&
        getppid() == parent && poll(&(struct pollfd){ SINGLETON_FD, POLLRDHUP, 0 }, 1, 0) == 0)
        (void)kill(parent, SIGTERM); /* It may have gone by now. */
    (void)!write(SINGLETON_FD, &(char){ (char)status }, 1);
}

int singleton_run_proxy(void)
{
    int pmi_fd;
    struct iovec byte = { "", 1 };
    if (!text_to_int(getenv("PMI_FD"), 0, INT_MAX, &pmi_fd) ||
        descriptor_send(SINGLETON_FD, (struct msghdr){ .msg_iov = &byte, .msg_iovlen = 1 },
                        pmi_fd) < 0)
        message_fatal(SINGLETON_OPTION " is only for Muster's library to use");
    (void)signal(SIGUSR1, SIG_IGN); /* These are for the spawned ranks. */
    (void)signal(SIGUSR2, SIG_IGN);
    return TEMP_FAILURE_RETRY(read(SINGLETON_FD, &(char){ 0 }, 1)) < 0;
}
