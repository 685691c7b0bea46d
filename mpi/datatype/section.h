/* section.h - datatypes for Fortran's array sections, and contiguous copies of them.
 *
 * A datatype costs no copy, and needs no attention when the operation ends. But it cannot serve a
 * reduction, whose buffers share one type, or a buffer with a block for each rank, and it has lost
 * the basic types that external32 needs. So collectives, files and packing use a copy.
 *
 * Functions that return a value return an error class. */
#pragma once

#include "mpi/core/section_fortran.h"
#include "mpi/datatype/data.h"

struct section_copy {
    struct section_copy *next; /* another copy for the same collective */
    struct list_node in_call;  /* in section_copies_in_calls */
    struct data section;
    char *bytes;
    char *before; /* what `bytes` held when the operation began; NULL if it only reads */
};

/* The copies whose calls have not returned yet. */
extern struct list section_copies_in_calls;

/* Checks that `data`, whose base is an offset, lies within the first `size` bytes. */
int section_check(struct data data, size_t size);
/* Builds a type of which one element, at the section's base, has the bytes that `data` would have
 * if the section had no gaps. The data has a null base, is not empty, and has been checked. */
int section_datatype(const struct section *section, struct data data, struct datatype **out);

/* Makes a copy and fills it. */
int section_copy_create(const struct section *section, bool is_written, struct section_copy **out);
/* These three act on a list of copies, which may be empty. */
void section_copy_in(struct section_copy *copies);
void section_copy_out(struct section_copy *copies);
void section_copy_destroy(struct section_copy *copies);

/* The rest of section_check_copy. */
int section_check_copy_slow(const void *buffer, struct data part) COLD;

/* If the program's buffer is a copy, checks that this part of it lies within the section. */
static inline int section_check_copy(const void *buffer, struct data part)
{
    return UNLIKELY(section_copies_in_calls.first) ? section_check_copy_slow(buffer, part) : 0;
}
