/* swap.h - carries out `--library muster` on one host, by giving each rank the audit library
 * (audit/audit.c). pmi/library_check.h then checks that it has taken effect. */
#pragma once

#include "common/cause.h"

struct swap;

/* Finds the audit library among those that the head has `sent` to a folder, or else, if that is
 * NULL, in this agent's own installation. Returns NULL if it is missing. */
struct swap *swap_create(const char *sent, struct cause *cause);
/* The ranks must have ended. It accepts NULL. */
void swap_destroy(struct swap *swap);

/* In a new rank, once the rest of its environment is set. Returns 0 or -errno. */
int swap_apply(const struct swap *swap);
/* Takes the audit library out of this process's LD_AUDIT, in case it is a rank of another job. So
 * its own job chooses afresh, and the path reaches no other host. Returns 0 or -errno. */
int swap_undo(void);
