/* handles.h - converts handles between a program's ABI and the core.
 *
 * Most handles are the core's own, encoded as the ABI's header says. A predefined one is looked up
 * by its value, and is never dereferenced, because an argument that a call ignores may hold
 * anything. Whatever is neither becomes 0, which the core refuses if it needs that argument. */
#pragma once

#include "mpi/front/front.h"

/* Each type of handle, and how the names of its calls spell it. */
/* clang-format off */
#define FRONT_KINDS(X)                                                                             \
    X(Comm, Comm) X(Datatype, Type) X(Errhandler, Errhandler) X(File, File) X(Group, Group)        \
    X(Info, Info) X(Message, Message) X(Op, Op) X(Request, Request) X(Session, Session) X(Win, Win)
/* clang-format on */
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

enum { FRONT_PREDEFINED_LIMIT = 0x400, FRONT_SLOT_BITS = 11 };

/* It is hidden so that the compiler does not reach it through the GOT. */
extern __attribute__((visibility("hidden"))) struct front_index {
    /* The program's value for each of the core's predefined handles */
    uintptr_t values[FRONT_PREDEFINED_LIMIT];
    /* The reverse, as a perfect hash table: with this multiplier, no two handles collide. A slot
     * has the program's value times FRONT_PREDEFINED_LIMIT, plus the core's, so it takes one load.
     */
    uint64_t multiplier;
    uint64_t slots[1 << FRONT_SLOT_BITS];
} front_index;

/* The kind counts too, since two of MPICH's null handles have the same value. */
static inline uint64_t *front_slot(enum front_kind kind, uintptr_t bits)
{
    uint64_t key = bits + ((uint64_t)kind << 48);
    return &front_index.slots[key * front_index.multiplier >> (64 - FRONT_SLOT_BITS)];
}

static inline core_handle front_to_core(enum front_kind kind, uintptr_t bits)
{
    if (kind == FRONT_Comm && !UNLIKELY(bits != FRONT_BITS(MPI_COMM_WORLD)))
        return CORE_COMM_WORLD;
    if (FRONT_IS_ENCODED(bits))
        return FRONT_DECODE(bits);
    if (kind == FRONT_Comm) /* the table would cost each call registers that it must save */
        return bits == FRONT_BITS(MPI_COMM_SELF)   ? CORE_COMM_SELF
               : bits == FRONT_BITS(MPI_COMM_NULL) ? CORE_COMM_NULL
                                                   : 0;
    uint64_t slot = *front_slot(kind, bits);
    if (__builtin_expect_with_probability(slot / FRONT_PREDEFINED_LIMIT != bits, true, 0))
        return 0; /* a branch, so that the core need not wait for the comparison */
    return slot % FRONT_PREDEFINED_LIMIT;
}

#define FRONT_TO_CORE(Kind, handle) front_to_core(FRONT_##Kind, FRONT_BITS(handle))

static inline uintptr_t front_from_core(core_handle handle)
{
    return handle < FRONT_PREDEFINED_LIMIT ? front_index.values[handle] : FRONT_ENCODE(handle);
}

int front_core_to_fortran(core_handle handle);
/* The result has lap 0 (mpi/core/handle.h), so it is for calls and not for the program to keep. */
uintptr_t front_from_fortran(enum front_kind kind, int number);

static inline int front_to_fortran(enum front_kind kind, uintptr_t bits)
{
    return FRONT_FORTRAN_HANDLES_ARE_THE_SAME ? (int)bits
                                              : front_core_to_fortran(front_to_core(kind, bits));
}
