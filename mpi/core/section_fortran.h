/* section_fortran.h - how the Fortran library hands this one an array section that has gaps.
 *
 * The standard says that a call's counts and datatypes describe the section's elements as if those
 * lay end to end. So before such a call, the Fortran library asks for C arguments that have that
 * effect, and afterwards it gives them back. */
#pragma once

#include <mpi.h>
#include <stddef.h>

enum { SECTION_MAX_RANK = 16 }; /* Fortran's 15, and one for the bytes of an element */

/* The first dimension is a run of adjacent bytes, so a contiguous array has no other. */
struct section {
    char *base;  /* of the first element */
    size_t size; /* in bytes, not counting gaps */
    int rank;
    struct section_dimension {
        MPI_Aint length, stride; /* the stride is in bytes, and may be negative */
    } dimensions[SECTION_MAX_RANK];
};

enum section_use {
    SECTION_ADDRESS,    /* the call does not touch the memory */
    SECTION_CONTIGUOUS, /* it can use only memory without gaps */
    SECTION_DATATYPE,   /* it is given a datatype that selects the right bytes of the section */
    SECTION_COPY_IN,    /* it reads a contiguous copy */
    SECTION_COPY_INOUT, /* it may also write to the copy, and what it changes is copied back */
};

/* A buffer among a call's arguments. Opening a section replaces `base`, `count` and `type`. */
struct section_buffer {
    const void *descriptor; /* the compiler's */
    enum section_use use;
    MPI_Count count; /* 0 in a collective, whose planner knows how much of the buffer is used */
    int type;        /* a Fortran handle */
    void *base;
    void *made; /* the datatype or the copy, if there is one */
};

/* Passes a failure to the error handler of `owner`, which is the Fortran handle of a communicator,
 * window or file, or else 0. */
int muster_section_open(const char *call, int owner, const struct section *section,
                        struct section_buffer *buffer);
/* Follows the call, if anything was made. `holder` is 0, or the Fortran handle of what takes over a
 * copy: the request of a collective or a file access, or the file of a split collective. */
void muster_section_close(const struct section_buffer *buffer, int holder);
