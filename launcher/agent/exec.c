#include "launcher/agent/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/agent/job_folder.h"
#include "launcher/control/environment.h"
#include "launcher/job/network_job.h"
#include "launcher/os/cpulist.h"
#include "launcher/os/installation.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

PRINTF_LIKE(3)
static int fail(const struct exec_request *request, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(request->failure->why, sizeof request->failure->why, format, args);
    va_end(args);
    return request->failure->status = status;
}

/* Moves a descriptor to the lowest number that the rank would not inherit anyway, and lets it
 * survive the exec. In a large job its own number would be beyond the rank's limit on open files,
 * and beyond what select() takes. Returns the new number, or -1. */
static int keep_low(int fd)
{
    int low = STDERR_FILENO + 1;
    while (low < fd && fcntl(low, F_GETFD) == 0)
        low++;
    return dup2(fd, low) < 0 || fcntl(low, F_SETFD, 0) < 0 ? -1 : low;
}

static int change_directory(const char *directory)
{
    if (chdir(directory) < 0)
        return -errno;
    char *here = *directory == '/' ? NULL : getcwd(NULL, 0);
    int rc = setenv("PWD", here ? here : directory, 1) < 0 ? -errno : 0;
    free(here);
    return rc;
}

/* Records why the exec failed. `found` says that the program's file exists. */
static int explain(const struct exec_request *request, const char *name, int error, bool found)
{
    char here[256];
    if (!getcwd(here, sizeof here))
        snprintf(here, sizeof here, "the working directory");
    if (error == ENOEXEC)
        return fail(request, STATUS_CANNOT_RUN,
                    "it is neither a program for this machine nor a script that starts with #!");
    if (error != ENOENT)
        return fail(request, STATUS_CANNOT_RUN, "%s", strerror(error));
    if (found)
        return fail(request, STATUS_NOT_FOUND, "its interpreter is missing");
    request->failure->program_is_missing = true;
    if (!strchr(name, '/'))
        return fail(request, STATUS_NOT_FOUND, "not found on PATH or in %s", here);
    if (*name != '/')
        return fail(request, STATUS_NOT_FOUND, "%s (the working directory there is %s)",
                    strerror(error), here);
    return fail(request, STATUS_NOT_FOUND, "%s", strerror(error));
}

/* The program may exist only where the fork agent takes it, as in a container. So its name is
 * passed as it is, unless it needs --path or the working directory, which that would not search. */
static int exec_fork_agent(const struct exec_request *request, const struct program *program)
{
    struct strings argv = program->fork_agent; /* Only this child's memory changes. */
    char **name = &program->argv.items[0], *found = NULL, *on_path = NULL, *path = NULL;
    (void)process_find(*name, NULL, false, &on_path);
    if (process_find(*name, program->search_path, true, &found) == 0 &&
        (!on_path || strcmp(found, on_path) != 0))
        *name = found;
    strings_add_all(&argv, &program->argv);
    int rc = process_find(argv.items[0], NULL, true, &path);
    rc = rc < 0 ? rc : process_exec(path, argv.items);
    return fail(request, path || rc != -ENOENT ? STATUS_CANNOT_RUN : STATUS_NOT_FOUND,
                "the fork agent %s: %s", argv.items[0], strerror(-rc));
}

/* A rank of --check-network runs the agent's own program, and is told where its library is. */
static void complete_network_command(struct strings *argv, const char *sent, bool is_wrapped)
{
    if (argv->count != 2 || strcmp(argv->items[0], OWN_PROGRAM) != 0 ||
        strcmp(argv->items[1], NETWORK_JOB_OPTION) != 0)
        return;
    const char *folder = sent ? sent : installation_library_folder();
    strings_add(argv, folder ? folder : ""); /* Without /proc, the exec fails anyway. */
    if (is_wrapped) /* To the wrapper, OWN_PROGRAM would be itself. A copy's file is deleted. */
        argv->items[0] = job_folder_is_adopted() ? alloc_format("/proc/%d/exe", getppid())
                                                 : (char *)process_own_path();
}

int exec_rank(void *context)
{
    const struct exec_request *request = context;
    const struct launch_rank *rank = &request->launch->ranks[request->local_rank];
    const struct program *program = rank->program;
    int rc;
    /* Where the launcher's directory does not exist, ranks start in the agent's. */
    (void)change_directory(request->launch->directory);
    if (program->directory && (rc = change_directory(program->directory)) < 0)
        return fail(request, STATUS_CANNOT_RUN, "cannot enter %s: %s", program->directory,
                    strerror(-rc));
    if (rank->cpus && (rc = cpulist_bind(rank->cpus)) < 0)
        return fail(request, STATUS_CANNOT_RUN, "cannot bind rank %d to CPUs %s: %s", rank->rank,
                    rank->cpus, strerror(-rc));
    struct rank_facts facts = { request->local_rank,    keep_low(request->pmi_fd),
                                request->pmix_port,     request->host_cpus,
                                request->is_fork,       request->wait_table_fd,
                                request->rejoin_address };
    const char *libraries = file_receiver_libraries(request->files);
    if ((rc = facts.pmi_fd < 0 ? -errno : environment_apply(request->launch, &facts)) < 0 ||
        (libraries && (rc = process_extend_variable("LD_LIBRARY_PATH", libraries, false)) < 0) ||
        (request->swap && (rc = swap_apply(request->swap)) < 0))
        return fail(request, STATUS_CANNOT_RUN, "%s", strerror(-rc));

    const char *copy = file_receiver_program(request->files, rank->program_number);
    if (copy) /* Only this child's memory changes. */
        program->argv.items[0] = (char *)copy;
    complete_network_command((struct strings *)&program->argv, libraries,
                             program->fork_agent.count);
    if (program->fork_agent.count)
        return exec_fork_agent(request, program);
    char *path = NULL;
    if ((rc = process_find(program->argv.items[0], program->search_path, true, &path)) == 0)
        rc = process_exec(path, program->argv.items);
    rc = explain(request, program->argv.items[0], -rc, path);
    free(path);
    return rc;
}
