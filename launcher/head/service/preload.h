/* preload.h - finds the files of --preload-binary and --preload-files, before any host is reached.
 * Archives are unpacked here, so that hosts need no tar. */
#pragma once

#include "launcher/control/file_header.h"
#include "launcher/job/job.h"

struct preloaded_file {
    struct file_header header;
    char *source; /* as the user named it, or its archive */
    int fd;       /* Files from archives share one. */
    off_t offset; /* of its first byte there */
    struct {
        dev_t device;
        ino_t inode;
    } origin;           /* of the source */
    size_t first_copy;  /* the index at which a run of repetitions of this file starts */
    bool is_found_here; /* It is a program that ranks on mpirun's host would run anyway. */
};

/* All zeros is a job with nothing to preload. */
struct preload {
    struct preloaded_file *files; /* the programs first, in their order */
    size_t count;
    int *fds; /* one for each source */
    size_t fd_count;
    char *directory; /* mpirun's */
};

/* Returns 0 or -errno. Call preload_free either way. */
int preload_collect(const struct job *job, struct preload *out, struct cause *cause);
void preload_free(struct preload *preload);

/* Returns what to add to the message that a program is missing on another host, or "". */
const char *preload_advice(const struct program *program);
/* Looks on mpirun's host for a command, as a rank of this program would. Returns 0 or -errno. The
 * caller frees `*path`. */
int preload_find_command(const struct program *program, const char *name, char **path);
