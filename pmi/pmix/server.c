#include "pmi/pmix/server.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/alloc.h"
#include "pmi/pmix/accept_shim.h"
#include "pmi/pmix/job_data.h"
#include "pmi/pmix/pending.h"
#include "pmi/pmix/server_module.h"

/* libpmix overflows a stack of 192 KiB as it starts. */
enum { MIN_STACK_KIB = 256 };

static int port; /* of libpmix's own listener */
static const struct openpmix_job *served_job;

/* The ranks started before libpmix was loaded, with variables that name its components, so it must
 * choose those same ones. This also removes what could change its listener: the settings for that,
 * and the variables of a job that encloses this one. */
static int select_components(void)
{
    for (char **variable = environ; *variable;) {
        bool is_setting = text_starts_with(*variable, "PMIX_MCA_");
        if (!text_starts_with(*variable, is_setting ? "PMIX_MCA_ptl" : "PMIX_") ||
            text_starts_with(*variable, "PMIX_INSTALL_PREFIX") || !strchr(*variable, '=')) {
            variable++;
            continue;
        }
        char *name = alloc_format("%.*s", (int)strcspn(*variable, "="), *variable);
        int rc = unsetenv(name) < 0 ? -errno : 0; /* the next variable moves into this slot */
        free(name);
        if (rc < 0)
            return rc;
    }
    static const char *const choices[][2] = {
        { "PMIX_MCA_gds", "hash" },
        { "PMIX_MCA_psec", "native" },
        /* These sensors would accept requests for monitoring, which the agent does not serve. */
        { "PMIX_MCA_psensor", "^file,heartbeat" },
    };
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (setenv(choices[i][0], choices[i][1], 1) < 0)
            return -errno;
    return 0;
}

static pmix_status_t start_library(const struct openpmix_job *job, pmix_server_module_t *module)
{
    static pmix_topology_t topology = { .source = "hwloc" }; /* libpmix may keep the pointer */
    topology.topology = job->topology;
    char *name = alloc_format("%s" OPENPMIX_SERVER_SUFFIX, job->name);
    pmix_info_t infos[8] = {
        openpmix_info(PMIX_SERVER_NSPACE, OPENPMIX_VALUE(STRING, string, name)),
        openpmix_info(PMIX_SERVER_RANK, OPENPMIX_VALUE(PROC_RANK, rank, 0)),
        openpmix_info(PMIX_HOSTNAME,
                      OPENPMIX_VALUE(STRING, string, job->hosts.items[job->own_host])),
        openpmix_info(PMIX_HOSTNAME_KEEP_FQDN, OPENPMIX_VALUE(BOOL, flag, true)),
        openpmix_info(PMIX_NODEID, OPENPMIX_VALUE(UINT32, uint32, (uint32_t)job->own_host)),
    };
    size_t count = 5;
    if (job->topology)
        infos[count++] = openpmix_info(PMIX_TOPOLOGY2, OPENPMIX_VALUE(TOPO, topo, &topology));
    if (openpmix.version > 3) /* Version 3 crashes if it is asked to share one. */
        infos[count++] =
            openpmix_info(PMIX_SERVER_SHARE_TOPOLOGY, OPENPMIX_VALUE(BOOL, flag, true));
    if (job->folder)
        infos[count++] =
            openpmix_info(PMIX_SERVER_TMPDIR, OPENPMIX_VALUE(STRING, string, job->folder));
    sigset_t all, previous; /* libpmix's threads inherit the mask, and so get no signals */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pmix_status_t status = openpmix.server_init(module, infos, count);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    free(name);
    return status;
}

/* libpmix reveals its port only in the variables that it would give a rank. */
static pmix_status_t find_port(const struct openpmix_job *job)
{
    pmix_proc_t local = openpmix_process(job->name, 0);
    while (job->host_of[local.rank] != job->own_host)
        local.rank++;
    char **variables = NULL;
    pmix_status_t status = openpmix.server_setup_fork(&local, &variables);
    for (char **variable = variables; variable && *variable; variable++) {
        if (text_starts_with(*variable, "PMIX_SERVER_URI") && strstr(*variable, "//127.0.0.1:"))
            text_to_int(strrchr(*variable, ':') + 1, 1, UINT16_MAX, &port);
        free(*variable);
    }
    free(variables);
    return status == PMIX_SUCCESS && !port ? PMIX_ERR_UNREACH : status;
}

static int adopt(int fd)
{
    return accept_shim_admit(fd, port);
}

static void complete(struct upcall *upcall, int error, struct wire_reader *answer)
{
    bool has_finalized = upcall->kind == UPCALL_FINALIZED;
    pending_complete(upcall, error, answer);
    /* Version 3 now counts that rank as gone, so the fences of its next program would hang. */
    if (has_finalized && openpmix.version == 3) {
        pmix_status_t status = job_data_recount(served_job);
        if (status != PMIX_SUCCESS)
            message_fatal("libpmix says %s", openpmix.Error_string(status));
    }
}

static void stop(void)
{
    (void)openpmix.server_finalize(); /* the job is over, so a failure changes nothing */
    pending_close();
    accept_shim_drain();
    port = 0;
}

int openpmix_server_load(const char **path, struct cause *cause)
{
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur < MIN_STACK_KIB << 10)
        return cause_set(cause, -ENOMEM, "libpmix needs a stack (ulimit -s) of %d KiB",
                         MIN_STACK_KIB);
    int rc = openpmix_load(OPENPMIX_SERVER, cause);
    if (rc == 0)
        *path = openpmix.version == 3 ? NULL : openpmix.path;
    return rc;
}

const struct openpmix_server *openpmix_server_start(const struct openpmix_job *job,
                                                    void (*wake)(void *context), void *context,
                                                    struct cause *cause)
{
    static const struct openpmix_server server = { adopt, server_module_fetch, pending_take,
                                                   complete, stop };
    int rc;
    if ((rc = accept_shim_check()) < 0 || (rc = select_components()) < 0) {
        cause_set(cause, rc, "cannot confine libpmix's listener: %s", strerror(-rc));
        return NULL;
    }
    served_job = job;
    pending_open(wake, context);
    pmix_status_t status = start_library(job, server_module_open(job));
    bool is_running = status == PMIX_SUCCESS;
    if (is_running && (status = job_data_register(job)) == PMIX_SUCCESS &&
        (status = find_port(job)) == PMIX_SUCCESS)
        return &server;
    cause_set(cause, -EIO, "libpmix says %s", openpmix.Error_string(status));
    if (is_running)
        stop();
    else
        pending_close();
    return NULL;
}
