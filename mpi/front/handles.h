/* handles.h - converts handles between a program's ABI and the core.
 *
 * Most handles are the core's own, encoded as the ABI's header says. A predefined one is looked up
 * by its value, and is never dereferenced, because an argument that a call ignores may hold
 * anything. Whatever is neither becomes 0, which the core refuses if it needs that argument. */
#pragma once

#include "mpi/front/front.h"

/* Each type of handle, and how the names of its calls spell it. */
#define FRONT_KINDS(X)                                                                             \
    X(Comm, Comm)                                                                                  \
    X(Datatype, Type) X(Errhandler, Errhandler) X(File, File) X(Group, Group) X(Info, Info)        \
        X(Message, Message) X(Op, Op) X(Request, Request) X(Session, Session) X(Win, Win)
#define FRONT_KIND(Kind, Call) FRONT_##Kind,
enum front_kind { FRONT_KINDS(FRONT_KIND) FRONT_KIND_COUNT };

/* This table is generated. */
extern const struct front_predefined {
    const void *value;
    enum front_kind kind;
    int in_core, in_fortran;
} front_predefined[];
extern const size_t front_predefined_count;

/* Builds the indexes below. Open MPI's values are known only once the program has been loaded. */
void front_index_handles(void);

enum { FRONT_PREDEFINED_LIMIT = 0x400, FRONT_SLOT_BITS = 9 };

/* A hash table with linear probing. A key has the kind too, since two of MPICH's null handles have
 * the same value. */
extern struct front_slot {
    uintptr_t key;
    core_handle in_core; /* 0 in a free slot */
} front_slots[1 << FRONT_SLOT_BITS];
/* The program's value for each of the core's predefined handles. */
extern uintptr_t front_values[FRONT_PREDEFINED_LIMIT];

static inline uintptr_t front_key(enum front_kind kind, uintptr_t bits)
{
    return bits * 16 + kind;
}

static inline struct front_slot *front_first_slot(uintptr_t key)
{
    return &front_slots[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FRONT_SLOT_BITS)];
}

/* Returns the slot that has the key, or else a free one. */
struct front_slot *front_probe(uintptr_t key) NOINLINE;

static inline core_handle front_to_core(enum front_kind kind, uintptr_t bits)
{
    if (FRONT_IS_ENCODED(bits))
        return FRONT_DECODE(bits);
    uintptr_t key = front_key(kind, bits);
    const struct front_slot *slot = front_first_slot(key);
    return (UNLIKELY(slot->key != key) ? front_probe(key) : slot)->in_core;
}

#define FRONT_TO_CORE(Kind, handle) front_to_core(FRONT_##Kind, FRONT_BITS(handle))

static inline uintptr_t front_from_core(core_handle handle)
{
    return handle < FRONT_PREDEFINED_LIMIT ? front_values[handle] : FRONT_ENCODE(handle);
}

int front_core_to_fortran(core_handle handle);
/* The result has lap 0 (mpi/core/handle.h), so it is for calls and not for the program to keep. */
uintptr_t front_from_fortran(enum front_kind kind, int number);

static inline int front_to_fortran(enum front_kind kind, uintptr_t bits)
{
    return FRONT_FORTRAN_HANDLES_ARE_THE_SAME ? (int)bits
                                              : front_core_to_fortran(front_to_core(kind, bits));
}
