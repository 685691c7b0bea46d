#include "launcher/agent/pmi/library_search.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/location.h"
#include "common/alloc.h"
#include "common/procfs.h"
#include "common/text.h"

/* Every MPI library has this text, even a stripped one, because MPI_Comm_get_name returns it. */
static const char mark[] = "MPI_COMM_SELF";

/* A shared MPI library is smaller than this, and reading all of a GPU framework would take long. */
enum { MAX_LIBRARY_BYTES = 128 << 20, BLOCK_BYTES = 1 << 20 };

struct search {
    pid_t rank_pid;
    bool reads_files; /* It looks for the mark, and not just for the usual names. */
    enum library_kind kind;
    char *path;
};

static bool has_mark(const char *path, off_t max_bytes)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > max_bytes)
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char *block = alloc_resize(NULL, BLOCK_BYTES + sizeof mark, 1);
    bool is_found = false;
    ssize_t count;
    for (off_t at = 0; !is_found && (count = pread(fd, block, BLOCK_BYTES + sizeof mark, at)) > 0;
         at += BLOCK_BYTES)
        is_found = memmem(block, (size_t)count, mark, sizeof mark);
    free(block);
    close(fd);
    return is_found;
}

/* Returns the first file whose name starts with `prefix`, and that has the mark if it must. */
static const char *find_library(const struct strings *files, const char *prefix, bool needs_mark)
{
    for (size_t i = 0; i < files->count; i++)
        if (text_starts_with(strrchr(files->items[i], '/') + 1, prefix) &&
            (!needs_mark || has_mark(files->items[i], MAX_LIBRARY_BYTES)))
            return files->items[i];
    return NULL;
}

/* Returns the file that holds the process's MPI library, or NULL. The likeliest names come first,
 * since code that only calls MPI may have the mark too. */
static const char *choose(const struct strings *files, const char *program, bool reads_files)
{
    const char *found;
    if (!reads_files)
        return (found = find_library(files, "libmpi.so", false))
                   ? found
                   : find_library(files, "libmpich.so", false);
    if ((found = find_library(files, "libmpi", true)) || (found = find_library(files, "lib", true)))
        return found;
    return has_mark(program, LONG_MAX) ? program : NULL;
}

static void examine(pid_t pid, struct search *search)
{
    struct strings files = { 0 };
    char link[64], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (readlink(link, program, sizeof program - 1) > 0)
        procfs_list_code(pid, &files);
    bool is_audited = find_library(&files, AUDIT_FILE, false);
    /* Then its MPI library is Muster's, which has the mark, and the client is something else. */
    bool is_swapped = is_audited && find_library(&files, "libmpi_abi.so", false);
    const char *found = choose(&files, program, search->reads_files && !is_swapped);
    if (found) {
        search->kind = strcmp(found, program) == 0 ? LIBRARY_STATIC
                       : is_audited                ? LIBRARY_UNSWAPPED
                                                   : LIBRARY_UNAUDITED;
        search->path = alloc_format("%s", found);
    }
    strings_free(&files);
}

static void examine_group_member(pid_t pid, void *context)
{
    struct search *search = context;
    if (!search->path && getpgid(pid) == search->rank_pid)
        examine(pid, search);
}

static void examine_descendant(pid_t pid, void *context)
{
    struct search *search = context;
    if (!search->path && getpgid(pid) != search->rank_pid &&
        procfs_descends_from(pid, search->rank_pid))
        examine(pid, search);
}

enum library_kind library_search(pid_t rank_pid, char **path)
{
    struct search search = { .rank_pid = rank_pid, .kind = LIBRARY_NOT_FOUND };
    for (int pass = 0; pass < 2 && !search.path; pass++) {
        search.reads_files = pass;
        examine(rank_pid, &search);
        if (!search.path) /* This is far quicker than tracing each process's parents. */
            procfs_each_process(examine_group_member, &search);
        if (!search.path)
            procfs_each_process(examine_descendant, &search);
    }
    *path = search.path;
    return search.kind;
}
