/* file_header.h - the body of CONTROL_FILE: a file that the head copies to a host. */
#pragma once

#include "common/wire.h"

enum file_kind {
    FILE_LIBRARY,      /* one of Muster's own, named as in os/installation.h */
    FILE_PROGRAM,      /* for --preload-binary */
    FILE_SAME_PROGRAM, /* the last one again, for another program number; no bytes follow */
    FILE_DATA, /* for --preload-files; it may be a folder, or a link whose bytes are its target */
    FILE_KINDS
};

/* The texts are borrowed, and are "" where they do not apply. */
struct file_header {
    enum file_kind kind;
    int program_number;
    unsigned mode; /* its type and permissions */
    int64_t size;
    int64_t modified; /* in seconds */
    const char *name; /* a relative path */
    const char *digest;
    /* Data goes where its program will run: see `directory` in launch_message.h and program.h. */
    const char *job_directory, *program_directory;
};

/* Whether a path is relative, and has no step upwards. */
bool file_name_stays_inside(const char *name);

void file_header_encode(const struct file_header *header, struct buffer *out);
/* Leaves the reader failed if the body is malformed. The texts point into the body. */
struct file_header file_header_decode(struct wire_reader *in);
