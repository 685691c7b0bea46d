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

/* Looks for a program on mpirun's host, as process_find does. */
int preload_find_program(const struct program *program, char **path);
