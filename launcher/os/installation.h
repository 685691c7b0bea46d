/* installation.h - the files of the installation that this program belongs to. */
#pragma once

#include "common/buffer.h"
#include "launcher/os/sha256.h"

#define INSTALLATION_CORE "libmpi_abi.so.1"

/* Sets of libraries, as bits. */
enum library_set {
    LIBRARIES_NATIVE = 1, /* those that mpicc and mpifort link to */
    LIBRARIES_SWAP = 2,   /* what --library muster needs besides */
    LIBRARIES_ALL = 3,
};

struct installed_library {
    const char *name; /* from the folder of libraries; NULL ends the list */
    enum library_set set;
};

extern const struct installed_library installation_libraries[];

/* A program or library without its symbols and debugging information, which are most of it. */
struct image {
    struct buffer bytes;
    struct sha256 digest;
};

/* Returns where the libraries should be, or NULL if that is unknown. The caller frees it. */
char *installation_library_folder(void);
/* Returns the sets of libraries that are there. */
enum library_set installation_library_sets(void);
/* Reads one of the installation's own files. Returns 0 or -errno. Free the bytes either way. */
int installation_read_image(const char *path, struct image *out);
