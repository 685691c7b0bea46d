#include "mpi/core/inquiry.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/buffer.h"
#include "mpi/core/abi_values.h"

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

static void describe_command(struct info *info)
{
    struct buffer line = { 0 };
    info_put(info, "command", "%s", program_invocation_name);
    if (buffer_read_file(&line, "/proc/self/cmdline", SIZE_MAX / 2) == 0) {
        char *words = buffer_bytes(&line);
        size_t first = strlen(words) + 1;
        for (size_t i = first; i + 1 < buffer_length(&line); i++)
            if (!words[i])
                words[i] = ' ';
        if (first < buffer_length(&line))
            info_put(info, "argv", "%s", words + first);
    }
    buffer_free(&line);
}

/* This needs no launcher, so MPI_Info_create_env works before MPI_Init. A value that cannot be
 * found is left out. */
static void describe_process(struct info *info)
{
    char folder[MPI_MAX_INFO_VAL];
    struct utsname system;
    describe_command(info);
    if (getcwd(folder, sizeof folder))
        info_put(info, "wdir", "%s", folder);
    if (uname(&system) == 0) {
        info_put(info, "host", "%s", system.nodename);
        info_put(info, "arch", "%s", system.machine);
    }
    const char *size = getenv("PMI_SIZE") ? getenv("PMI_SIZE") : getenv("OMPI_COMM_WORLD_SIZE");
    if (size)
        info_put(info, "maxprocs", "%s", size);
}

void inquiry_fill_environment(void)
{
    if (!environment.in_order)
        describe_process(&environment);
}

int inquiry_environment(struct info **out)
{
    inquiry_fill_environment();
    return info_dup(&environment, out);
}

int inquiry_profile_control(int level)
{
    return MPI_SUCCESS;
}

int inquiry_version(int *version, int *subversion)
{
    *version = abi_values.version;
    *subversion = abi_values.subversion;
    return MPI_SUCCESS;
}

int inquiry_library_version(char *text, int *length)
{
    *length = (int)(stpcpy(text, abi_values.library_version) - text);
    return MPI_SUCCESS;
}

int inquiry_processor_name(char *name, int *length)
{
    if (gethostname(name, (size_t)abi_values.max_processor_name) < 0)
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
