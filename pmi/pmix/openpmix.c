#include "pmi/pmix/openpmix.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/dynamic.h"
#include "common/procfs.h"
#include "common/settings.h"
#include "common/text.h"
#include "config.h"

#define OPEN_MPI_PLUGIN "mca_pmix_pmix"

struct openpmix_calls openpmix;

/* clang-format off */
#define ROW(name) { "PMIx_" #name, (void **)&openpmix.name },
static const struct dynamic_symbol client_calls[] = { OPENPMIX_CLIENT_CALLS(ROW) },
                                   server_calls[] = { OPENPMIX_SERVER_CALLS(ROW) },
                                   version_4_calls[] = { OPENPMIX_VERSION_4_CALLS(ROW) };
/* clang-format on */

/* A server of version 3 is taken only where it was asked for, or is the ranks' own. */
static bool can_serve(void *library, bool takes_version_3, struct cause *fault)
{
    if (dynamic_find(library, server_calls, COUNT_OF(server_calls), fault) < 0)
        return false;
    const char *version = openpmix.Get_version(); /* "3.2.3", or as in "OpenPMIx 5.0.8 (..." */
    openpmix.version = (int)strtol(version + strcspn(version, "0123456789"), NULL, 10);
    if (takes_version_3 && text_starts_with(version, "3.2."))
        return true;
    static const struct dynamic_symbol version_6_calls[] = { ROW(Value_destruct) };
    return dynamic_find(library, version_4_calls, COUNT_OF(version_4_calls), fault) == 0 &&
           (openpmix.version < 6 || dynamic_find(library, version_6_calls, 1, fault) == 0);
}

static bool try_path(const char *path, bool as_server, bool takes_version_3, struct cause *fault)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return cause_set(fault, false, "%s", dlerror());
    if (dynamic_find(library, client_calls, COUNT_OF(client_calls), fault) < 0 ||
        (as_server && !can_serve(library, takes_version_3, fault))) {
        dlclose(library); /* as common/dynamic.h explains */
        return false;
    }
    /* Open MPI's plugin has plugins of its own, which expect its symbols to be global. */
    if (strstr(path, "/" OPEN_MPI_PLUGIN) && !dlopen(path, RTLD_LAZY | RTLD_GLOBAL))
        return cause_set(fault, false, "%s", dlerror());
    snprintf(openpmix.path, sizeof openpmix.path, "%s", path);
    return true;
}

/* Returns the first of the paths whose file's name starts with `prefix`, or NULL. */
static const char *find_file(const struct strings *paths, const char *prefix)
{
    for (size_t i = 0; i < paths->count; i++)
        if (text_starts_with(strrchr(paths->items[i], '/') + 1, prefix))
            return paths->items[i];
    return NULL;
}

/* The other process may have found these through a search path that this one lacks. */
static void load_dependencies(const struct strings *files)
{
    static const char *const names[] = { "libhwloc", "libevent_core", "libevent_pthreads",
                                         "libopen-pal.so.40" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = find_file(files, names[i]);
        if (path) /* If it fails, so will libpmix, which gives the reason. */
            (void)dynamic_load(path, NULL, 0, &(struct cause){ "" });
    }
}

/* A copy that has been moved finds its plugins through variables that only the ranks may have. */
static bool point_to_plugins(const struct strings *files, struct cause *fault)
{
    const char *plugin = find_file(files, openpmix.version == 3 ? "mca_bfrops_" : "pmix_mca_");
    if (!plugin)
        return true;
    char *folder = alloc_format("%.*s", (int)(strrchr(plugin, '/') - plugin), plugin);
    int rc = setenv("PMIX_MCA_mca_base_component_path", folder, 0);
    if (rc < 0)
        cause_from_errno(fault, "cannot name its plugins");
    free(folder);
    return rc == 0;
}

struct search {
    bool as_server, loaded;
    bool tries_later_ids; /* This pass is over the processes with ids above this one's. */
    struct cause fault;   /* empty unless a copy was found */
};

/* A server runs no code that another user has chosen. */
static bool is_peer(pid_t pid, bool as_server)
{
    return as_server ? procfs_is_own(pid) && procfs_descends_from(pid, getpid())
                     : procfs_descends_from(getpid(), pid);
}

static void try_peer_library(pid_t pid, void *context)
{
    /* Open MPI 4 may have libpmix inside a plugin, or if it has no plugins, inside libopen-pal. */
    static const char *const names[] = { "libpmix.so", "libpmix-", OPEN_MPI_PLUGIN, "libopen-pal" };
    struct search *search = context;
    if (search->loaded || (pid > getpid()) != search->tries_later_ids ||
        !is_peer(pid, search->as_server))
        return;
    struct strings files = { 0 };
    procfs_list_code(pid, &files);
    const char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !path; i++)
        path = find_file(&files, names[i]);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (path && !library)
        load_dependencies(&files);
    search->loaded = path && try_path(path, search->as_server, true, &search->fault);
    if (library)
        dlclose(library);
    if (search->loaded && search->as_server)
        search->loaded = point_to_plugins(&files, &search->fault);
    strings_free(&files);
}

/* Tracing each process's parents is slow. Unless the ids have wrapped round, descendants have later
 * ones and ancestors earlier ones, so those are tried first. */
static bool try_peers(struct search *search)
{
    for (int pass = 0; pass < 2 && !search->loaded; pass++) {
        search->tries_later_ids = search->as_server == (pass == 0);
        procfs_each_process(try_peer_library, search);
    }
    return search->loaded;
}

static bool try_in_order(enum openpmix_role role, struct cause *fault)
{
    bool as_server = role == OPENPMIX_SERVER;
    const char *named = setting_text(SETTING_PMIX_LIBRARY);
    if (*named)
        return try_path(named, as_server, true, fault);
    struct search search = { .as_server = as_server };
    struct cause later_fault; /* not reported, since that path is only a guess */
    if ((*PMIX_LIBDIR && try_path(PMIX_LIBDIR "/" OPENPMIX_SONAME, as_server, false, fault)) ||
        (as_server && try_peers(&search)) ||
        try_path(OPENPMIX_SONAME, as_server, false, *PMIX_LIBDIR ? &later_fault : fault) ||
        (!as_server && try_peers(&search)))
        return true;
    if (*search.fault.text)
        *fault = search.fault;
    return false;
}

int openpmix_load(enum openpmix_role role, struct cause *cause)
{
    /* libopen-pal may bring UCX along, which takes over SIGHUP and the signals of a crash. */
    struct sigaction actions[NSIG];
    bool is_saved[NSIG];
    for (int number = 1; number < NSIG; number++)
        is_saved[number] = sigaction(number, NULL, &actions[number]) == 0;
    struct cause fault;
    bool is_loaded = try_in_order(role, &fault);
    for (int number = 1; number < NSIG; number++)
        if (is_saved[number]) /* It fails only for SIGKILL and SIGSTOP. */
            (void)sigaction(number, &actions[number], NULL);
    if (is_loaded)
        return 0;
    return cause_set(cause, -ENOENT,
                     "libpmix cannot be loaded (%s); install it, or name it in the setting "
                     "pmix_library",
                     fault.text);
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

const pmix_value_t *openpmix_find(const pmix_info_t *infos, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(infos[i].key, key) == 0)
            return &infos[i].value;
    return NULL;
}

int openpmix_count(const pmix_value_t *value)
{
    bool is_int = value && (value->type == PMIX_INT || value->type == PMIX_INT32 ||
                            value->type == PMIX_UINT || value->type == PMIX_UINT32);
    return is_int && value->data.integer > 0 ? value->data.integer % INT_MAX : 0;
}
