/* stack.h - a thread's stack as places in files, which are the same wherever the files are loaded.
 *
 * A rank that crashes leaves its stack in a record that it shares with its agent. The records are
 * at the end of the wait table's file, and take no memory until they are written. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { STACK_MAX_FRAMES = 32 };

struct stack_frame {
    uint64_t address; /* as addr2line takes it, and within the call for all but the innermost */
    uint64_t inode;   /* of the file that the process had; or 0 if `path` leads to that */
    char name[112];   /* the function's, if the loader knows it; or "" */
    char path[384];   /* "" for an address in no file */
};

/* The innermost frame is first. */
struct stack {
    int64_t count; /* of a width that leaves no padding, since stacks are compared as bytes */
    struct stack_frame frames[STACK_MAX_FRAMES];
};

struct crash_record {
    _Atomic int64_t at; /* when the rank crashed, by now_ns(); or 0. It is written last. */
    int64_t signal;
    struct stack stack;
};

/* For a rank. Maps its record until the process ends. Returns NULL on failure. */
struct crash_record *crash_record_map(int wait_table, int local_rank);
/* For the agent. Returns false unless the rank has crashed. The copy is valid, whatever the rank
 * has written. */
bool crash_record_read(int wait_table, int local_rank, struct crash_record *out);
