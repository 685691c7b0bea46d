#include "pmi/client.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/fatal.h"
#include "common/text.h"
#include "pmi/protocol.h"
#include "pmi/singleton.h"

static const struct pmi_protocol *protocol; /* NULL while there is no launcher to talk to */
static struct pmi_job job;
static struct report {
    enum error_report kind;
    int peer_rank;
    const char *detail; /* NULL if no report is to go with the abort */
} last_report;

static void abort_job(int code)
{
    if (last_report.detail)
        pmi_client_report_error(last_report.kind, last_report.peer_rank, last_report.detail);
    if (protocol)
        protocol->abort(code);
    if (singleton_connection())
        pmi1_connection_abort(singleton_connection(), code);
}

const struct pmi_protocol *pmi_client_protocol(void)
{
    return protocol;
}

const struct pmi_job *pmi_client_job(void)
{
    return &job;
}

static bool has_pmi1_socket(void)
{
    int fd;
    struct stat status;
    return text_to_int(getenv("PMI_FD"), 0, INT_MAX, &fd) && fstat(fd, &status) == 0 &&
           S_ISSOCK(status.st_mode);
}

/* Looks for a launcher that speaks neither protocol. Running as a singleton under one would quietly
 * give N copies of rank 0. */
static int refuse_unsupported_launcher(bool under_muster, struct cause *cause)
{
    static const struct {
        const char *variable, *remedy;
        /* A size matters only above 1, and not under Muster's mpirun, which sets or inherits it. */
        bool is_size;
    } signs[] = {
        { "PMI_PORT", "leave out -pmi-port", false },
        { "SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix or --mpi=pmi2", true },
        { "OMPI_COMM_WORLD_SIZE", "use Muster's mpirun", true },
        { "PMI_SIZE", "use Muster's mpirun", true },
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *value = getenv(signs[i].variable);
        int size;
        if (signs[i].is_size ? !under_muster && text_to_int(value, 2, INT_MAX, &size)
                             : value != NULL)
            return cause_set(cause, -EPROTONOSUPPORT,
                             "the launcher sets %s but offers neither PMI_FD nor PMIx; %s, or "
                             "unset it to run this program alone",
                             signs[i].variable, signs[i].remedy);
    }
    return 0;
}

int pmi_client_open(const char *abi, struct pmi_job *out, struct cause *cause)
{
    const char *name = getenv("PMIX_NAMESPACE");
    bool under_muster = name && text_starts_with(name, PMI_OWN_JOB_PREFIX);
    const struct pmi_protocol *chosen = getenv("PMI_FD") ? &pmi_protocol_pmi1 : NULL;
    if (name && !under_muster && !has_pmi1_socket())
        chosen = &pmi_protocol_pmix; /* any PMI_FD is left over from an enclosing job */
    int rc =
        chosen ? chosen->open(abi, &job, cause) : refuse_unsupported_launcher(under_muster, cause);
    if (rc < 0)
        return rc;
    if (!chosen) {
        job = (struct pmi_job){ .size = 1 };
        if (TEMP_FAILURE_RETRY(getrandom(&job.id, sizeof job.id, 0)) < 0)
            return cause_from_errno(cause, "cannot get random bytes");
        job.host_of = alloc_zeroed(1, sizeof(int));
    }
    protocol = chosen;
    fatal_set_notifier(abort_job);
    *out = job;
    return 0;
}

int pmi_client_close(void)
{
    singleton_finish();
    int rc = protocol ? protocol->close() : 0;
    protocol = NULL;
    free(job.host_of);
    return rc;
}

bool pmi_client_report_error(enum error_report error_report, int peer_rank, const char *detail)
{
    return protocol && job.is_under_muster &&
           protocol->report_error(error_report, peer_rank, detail) == 0;
}

bool pmi_client_report_at_abort(enum error_report error_report, int peer_rank, const char *detail)
{
    last_report = (struct report){ error_report, peer_rank, detail };
    return protocol && job.is_under_muster;
}

int pmi_client_number(enum pmi_number which)
{
    if (protocol)
        return protocol->number(which);
    return which == PMI_UNIVERSE_SIZE ? cpus_usable_cores() : -ENOENT;
}

/* Launchers limit the length of a value, so a long one goes in parts, under the keys NAME0, NAME1
 * and so on. The first byte of each part says whether another follows. */
enum { PART = PMI_PROTOCOL_MAX_VALUE - 1 };

int pmi_client_put(const char *name, enum pmi_scope scope, const void *value, size_t length)
{
    ASSERT(protocol);
    int rc = 0;
    for (size_t done = 0; rc == 0 && (done < length || !done); done += PART) {
        char key[32], part[PMI_PROTOCOL_MAX_VALUE] = { (char)(length - done > PART) };
        snprintf(key, sizeof key, "%s%zu", name, done / PART);
        memcpy(part + 1, (const char *)value + done, min_size(length - done, PART));
        rc = protocol->put(key, scope, part, 1 + min_size(length - done, PART));
    }
    return rc;
}

int pmi_client_get(const char *name, int rank, void *value, size_t capacity, bool wait)
{
    ASSERT(protocol && rank >= 0 && rank < job.size);
    for (size_t done = 0;; done += PART) {
        char key[32], part[PMI_PROTOCOL_MAX_VALUE];
        snprintf(key, sizeof key, "%s%zu", name, done / PART);
        int length = protocol->get(key, rank, part, sizeof part, wait) - 1;
        if (length < 0 || done + (size_t)length > capacity || (*part && length != PART))
            return length < -1 ? length + 1 : -EPROTO;
        memcpy((char *)value + done, part + 1, (size_t)length);
        if (!*part)
            return (int)done + length;
    }
}

bool pmi_client_has_fetched(void)
{
    return protocol->has_fetched();
}

int pmi_client_put_flag(const char *name, bool is_raised)
{
    int rc = protocol->put_flag ? protocol->put_flag(name, is_raised) : -ENOTSUP;
    if (rc != -ENOTSUP)
        return rc;
    return job.rank == 0 ? protocol->put(name, PMI_SCOPE_JOB, &(char){ (char)is_raised }, 1) : 0;
}

int pmi_client_get_flag(const char *name)
{
    char value = 0;
    int rc = protocol->get(name, 0, &value, 1, true);
    return rc < 0 && rc != -ENOENT ? rc : value != 0;
}

int pmi_client_fence_begin(void)
{
    ASSERT(protocol);
    return protocol->fence_begin();
}

int pmi_client_fence_end(bool wait)
{
    return protocol->fence_end(wait);
}
