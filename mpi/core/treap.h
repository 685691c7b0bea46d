/* treap.h - an intrusive search tree, for two queries that tsearch lacks: the node at an index, and
 * the greatest value up to a key. Nodes are in order of key, and keys may repeat. Random priorities
 * balance the tree, so each call takes logarithmic time on average. A tree is a pointer to its
 * root, which is NULL if it is empty. */
#pragma once

#include "common/util.h"

struct treap {
    uint64_t key, value; /* the caller sets these before it inserts the node */

    struct treap *left, *right;
    uint64_t priority;  /* no node below has a greater one */
    size_t count;       /* of this node and those below it */
    uint64_t max_value; /* among the same nodes */
};

static inline size_t treap_count(const struct treap *tree)
{
    return tree ? tree->count : 0;
}

void treap_insert(struct treap **tree, struct treap *node);
/* Takes out a node with this key, and returns it. Returns NULL if there is none. */
struct treap *treap_remove(struct treap **tree, uint64_t key);
/* Returns the node that has `index` nodes before it, or NULL if there are too few. */
const struct treap *treap_at(const struct treap *tree, size_t index);
/* Returns the greatest value among the nodes whose keys are at most `key`, or 0 if none is. */
uint64_t treap_max_value(const struct treap *tree, uint64_t key);
