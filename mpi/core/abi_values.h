/* abi_values.h - what the library must know of the ABI that the program was built for.
 *
 * The library works in the standard ABI's handles and constants, and a front (mpi/front/front.h)
 * converts another ABI's arguments and results. What a front cannot do from outside is here: the
 * lengths of the program's buffers, the values that are not from a fixed set, and the arguments of
 * the callbacks that have no extra state. So is what would slow a stream of short messages if it
 * were done from outside. The fronts include this too, with their own <mpi.h>. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config.h"

struct abi_values {
    const char *release; /* of Muster; it comes first, so that any other release can check it */
    const char *name;    /* "standard", "MPICH" or "Open MPI" */
    const char *library_version;
    int version, subversion, abi_version, abi_subversion;
    int max_datarep_string, max_error_string, max_info_key, max_info_val, max_object_name,
        max_port_name, max_processor_name;
    int bsend_overhead, default_darg, last_code;
    bool has_short_handles; /* of 32 bits, which leaves no room for a lap (mpi/core/handle.h) */

    /* These give what a callback is to see, and take back the error code that it returns. */
    void *(*handle_for_callback)(const void *handle, bool is_fortran);
    int (*key_for_callback)(int key);
    int (*code_for_callback)(int code);
    int (*code_from_callback)(int code);
    /* These give back the number that the program passed, for a message that it is not valid. */
    int (*rank_for_message)(int rank);
    int (*tag_for_message)(int tag);

    /* The rest is for the calls that are @direct in mpi/api/api.txt, so only a front sets it. */
    uintptr_t handle_scale, handle_offset; /* these encode a handle that is not predefined */
    void *(*datatype_from_program)(uintptr_t bits);
    /* Such a call knows a status by the address of its MPI_SOURCE, which the tag and the error
     * follow in each ABI. Its other fields are at these distances from there, in bytes. */
    ptrdiff_t status_bytes, status_cancelled, next_status;
    int any_source, any_tag;
    void (*store_status)(void *source, const void *from); /* what is not ABI_UNSET */
};

enum { ABI_UNSET = INT_MIN }; /* what an integer output holds until the library writes it */

/* Adding a level of common/sysfs_cpus.h to this gives a split type that works as Open MPI's own do:
 * a rank that is not bound within one object of that level is left alone. */
enum { ABI_SPLIT_BY_LEVEL = INT_MIN + 1 };

/* The part of an initialiser that comes from <mpi.h>. */
#define ABI_VALUES_FROM_HEADER                                                                     \
    .release = PACKAGE_VERSION, .version = MPI_VERSION, .subversion = MPI_SUBVERSION,              \
    .abi_version = MPI_ABI_VERSION, .abi_subversion = MPI_ABI_SUBVERSION,                          \
    .max_datarep_string = MPI_MAX_DATAREP_STRING, .max_error_string = MPI_MAX_ERROR_STRING,        \
    .max_info_key = MPI_MAX_INFO_KEY, .max_info_val = MPI_MAX_INFO_VAL,                            \
    .max_object_name = MPI_MAX_OBJECT_NAME, .max_processor_name = MPI_MAX_PROCESSOR_NAME,          \
    .max_port_name = MPI_MAX_PORT_NAME, .bsend_overhead = MPI_BSEND_OVERHEAD,                      \
    .default_darg = MPI_DISTRIBUTE_DFLT_DARG, .last_code = MPI_ERR_LASTCODE,                       \
    .has_short_handles = sizeof(MPI_Request) == 4

/* The standard ABI's, unless a front has replaced them. */
extern struct abi_values abi_values;

/* The library's MPI_Status, under a name that a front can use. */
struct abi_status {
    int source, tag, error;
    unsigned char bytes[8]; /* a 64-bit count of those received, which is not aligned */
    int is_cancelled;       /* 0 or 1 */
    int unused[2];
};

/* What a front needs beyond the standard's calls. */
struct abi_services {
    /* Notes that the function of this new operation or error handler is Fortran's. */
    void (*mark_fortran)(const void *handle);
    /* The body of a call that is not implemented; see mpi/api/raise.h. */
    int (*raise_unsupported)(const char *call, bool *named);
};

/* The library exports this, for a front to call when it is loaded. It ends the process if that has
 * another front, or has started MPI without one. */
typedef const struct abi_services *abi_presenter(const struct abi_values *values);
#define ABI_PRESENTER "muster_present_abi"
