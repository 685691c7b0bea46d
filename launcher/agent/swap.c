#include "launcher/agent/swap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/location.h"
#include "common/alloc.h"
#include "common/buffer.h"
#include "common/strings.h"
#include "launcher/agent/job_folder.h"
#include "launcher/os/installation.h"
#include "launcher/os/process.h"

/* With any audit library, glibc sizes the static thread-local storage before it has seen the
 * program's libraries, and its spare room is too small for one such as jemalloc. The room comes out
 * of every thread's stack, so much more would break programs with the smallest stacks. */
#define TLS_TUNABLE "glibc.rtld.optional_static_tls="
#define TLS_BYTES "4096"

struct swap {
    char *path; /* for LD_AUDIT */
    int folder_fd;
};

/* LD_AUDIT has no quoting, and the loader expands words that start with a dollar sign. */
static bool suits_loader(const char *path)
{
    return strlen(path) <= AUDIT_MAX_PATH && !strpbrk(path, ":$");
}

struct swap *swap_create(const char *sent, struct cause *cause)
{
    char *installed = sent || job_folder_is_adopted() ? NULL : installation_library_folder();
    if (!sent && !installed) {
        cause_set(cause, 0, "%s",
                  job_folder_is_adopted()
                      ? "Muster's libraries are missing there, and beside mpirun too"
                      : "the agent cannot find its own installation without /proc");
        return NULL;
    }
    char *expected = alloc_format("%s/" AUDIT_FOLDER, sent ? sent : installed);
    free(installed);
    char *folder = realpath(expected, NULL);
    int fd = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct swap *swap = NULL;
    if (fd >= 0 && faccessat(fd, AUDIT_FILE, R_OK, 0) == 0) {
        swap = alloc_zeroed(1, sizeof *swap);
        *swap = (struct swap){ alloc_format("%s/" AUDIT_FILE, folder), fd };
    } else {
        cause_set(cause, 0,
                  "%s/" AUDIT_FILE ": %s; install all of Muster there, or use --library own",
                  folder ? folder : expected, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    if (swap && !suits_loader(swap->path)) {
        free(swap->path);
        swap->path = alloc_format("/proc/%d/fd/%d/" AUDIT_FILE, getpid(), fd);
    }
    free(folder);
    free(expected);
    return swap;
}

void swap_destroy(struct swap *swap)
{
    if (!swap)
        return;
    close(swap->folder_fd);
    free(swap->path);
    free(swap);
}

int swap_apply(const struct swap *swap)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    int rc = tunables && strstr(tunables, TLS_TUNABLE)
                 ? 0
                 : process_extend_variable("GLIBC_TUNABLES", TLS_TUNABLE TLS_BYTES, true);
    return rc < 0 ? rc : process_extend_variable("LD_AUDIT", swap->path, true);
}

/* Removes the entries that end in `ending`, and the variable too if they were all that it had. */
static int remove_entries(const char *name, const char *ending)
{
    const char *old = getenv(name);
    if (!old || !strstr(old, ending))
        return 0;
    struct strings entries = { 0 };
    struct buffer kept = { 0 };
    strings_add_words(&entries, old, ":");
    for (size_t i = 0; i < entries.count; i++) {
        const char *found = strstr(entries.items[i], ending);
        if (!found || strcmp(found, ending) != 0)
            buffer_printf(&kept, "%s%s", buffer_length(&kept) ? ":" : "", entries.items[i]);
    }
    int rc = buffer_length(&kept) ? setenv(name, buffer_bytes(&kept), 1) : unsetenv(name);
    rc = rc < 0 ? -errno : 0;
    buffer_free(&kept);
    strings_free(&entries);
    return rc;
}

int swap_undo(void)
{
    return remove_entries("LD_AUDIT", "/" AUDIT_FILE);
}
