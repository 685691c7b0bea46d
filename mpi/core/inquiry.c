#include "mpi/core/inquiry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/buffer.h"
#include "config.h"
#include "mpi/core/runtime.h"

static struct info environment = { .object.references = 1 };

__attribute__((constructor)) static void predefine(void)
{
    object_predefine(&environment, HANDLE_INFO, MPI_INFO_ENV, "MPI_INFO_ENV");
}

const char *inquiry_thread_name(int level)
{
    return level == MPI_THREAD_SINGLE       ? "MPI_THREAD_SINGLE"
           : level == MPI_THREAD_FUNNELED   ? "MPI_THREAD_FUNNELED"
           : level == MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED"
                                            : "MPI_THREAD_MULTIPLE";
}

/* What cannot be found is left out, as the standard allows. */
static void describe_process(struct info *info, const char *command)
{
    char folder[MPI_MAX_INFO_VAL];
    struct utsname system;
    info_put(info, "command", "%s", command);
    if (getcwd(folder, sizeof folder))
        info_put(info, "wdir", "%s", folder);
    if (uname(&system) == 0) {
        info_put(info, "host", "%s", system.nodename);
        info_put(info, "arch", "%s", system.machine);
    }
    if (runtime_job.size)
        info_put(info, "maxprocs", "%d", runtime_job.size);
}

void inquiry_note_start(int thread_level)
{
    describe_process(&environment, program_invocation_name);
    info_put(&environment, "thread_level", "%s", inquiry_thread_name(thread_level));
}

int inquiry_environment(int argc, char **argv, struct info **out)
{
    int rc = info_dup(&environment, out);
    describe_process(*out, argv && argc > 0 ? argv[0] : program_invocation_name);
    struct buffer words = { 0 };
    for (int i = 1; argv && i < argc; i++)
        buffer_printf(&words, "%s%s", i > 1 ? " " : "", argv[i]);
    if (buffer_length(&words))
        info_put(*out, "argv", "%s", buffer_bytes(&words));
    buffer_free(&words);
    return rc;
}

int inquiry_hardware(struct info **out)
{
    info_put(*out = info_new(), HOST_RESOURCE, "true");
    return MPI_SUCCESS;
}

int inquiry_profile_control(int level)
{
    return MPI_SUCCESS;
}

int inquiry_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int inquiry_library_version(char *text, int *length)
{
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "%s", PACKAGE_STRING);
    return MPI_SUCCESS;
}

int inquiry_processor_name(char *name, int *length)
{
    if (gethostname(name, MPI_MAX_PROCESSOR_NAME) < 0)
        return error_set(MPI_ERR_OTHER, "gethostname: %s", strerror(errno));
    *length = (int)strlen(name);
    return MPI_SUCCESS;
}

double inquiry_time(void)
{
    return (double)now_ns() * 1e-9;
}

double inquiry_tick(void)
{
    struct timespec tick = { .tv_nsec = 1 };
    clock_getres(CLOCK_MONOTONIC, &tick); /* cannot fail for this clock */
    return (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9;
}
