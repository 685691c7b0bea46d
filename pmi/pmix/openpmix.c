#include "pmi/pmix/openpmix.h"

#include <errno.h>
#include <stdio.h>

#include "common/dynamic.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "config.h"

#define SONAME "libpmix.so.2"

struct openpmix_calls openpmix;

#define ROW(name) { "PMIx_" #name, (void **)&openpmix.name },
static const struct dynamic_symbol calls[] = { OPENPMIX_CLIENT_CALLS(ROW)
                                                   OPENPMIX_SERVER_CALLS(ROW) };
#define ONE_MORE(name) 1,
enum { CLIENT_CALLS = sizeof((char[]){ OPENPMIX_CLIENT_CALLS(ONE_MORE) }) };

struct search {
    bool as_server, loaded;
    struct cause first_fault; /* the one to report, since later paths are only guesses */
};

static bool try_path(const char *path, struct search *search)
{
    struct cause later_fault;
    size_t needed = search->as_server ? COUNT_OF(calls) : CLIENT_CALLS;
    search->loaded =
        dynamic_load(path, calls, needed,
                     *search->first_fault.text ? &later_fault : &search->first_fault) == 0;
    return search->loaded;
}

static void try_peer_library(pid_t pid, void *context)
{
    struct search *search = context;
    if (search->loaded || !(search->as_server ? procfs_descends_from(pid, getpid())
                                              : procfs_descends_from(getpid(), pid)))
        return;
    char *path = procfs_mapped_file(pid, "libpmix.so");
    if (path)
        try_path(path, search);
    free(path);
}

int openpmix_load(bool as_server, struct cause *cause)
{
    struct search search = { .as_server = as_server };
    const char *named = setting_text(SETTING_PMIX_LIBRARY);
    if (*named)
        try_path(named, &search);
    else if (!(*PMIX_LIBDIR && try_path(PMIX_LIBDIR "/" SONAME, &search)) &&
             !try_path(SONAME, &search))
        procfs_each_process(try_peer_library, &search);
    if (search.loaded)
        return 0;
    return cause_set(cause, -ENOENT,
                     "libpmix cannot be loaded (%s); install it, or name it in the setting "
                     "pmix_library",
                     search.first_fault.text);
}

pmix_info_t openpmix_info(const char *key, pmix_value_t value)
{
    pmix_info_t info = { .value = value };
    snprintf(info.key, sizeof info.key, "%s", key);
    return info;
}

pmix_proc_t openpmix_process(const char *job_name, pmix_rank_t rank)
{
    pmix_proc_t process = { .rank = rank };
    snprintf(process.nspace, sizeof process.nspace, "%s", job_name);
    return process;
}
