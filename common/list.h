/* list.h - intrusive doubly linked list.
 * All zeros is an empty list and nodes never point at their list, so arrays of lists can come
 * from calloc and can be moved. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list_node {
    struct list_node *next, *previous;
};

struct list {
    struct list_node *first, *last;
};

/* Loops over the nodes, first to last. The body may remove the current node, but no other. */
#define LIST_EACH(node, list)                                                                      \
    for (struct list_node * (node) = (list)->first, *following;                                    \
         (node) && (following = (node)->next, true); (node) = following)

static inline void list_append(struct list *list, struct list_node *node)
{
    *node = (struct list_node){ .previous = list->last };
    if (list->last)
        list->last->next = node;
    else
        list->first = node;
    list->last = node;
}

/* Inserts `node` after `before`, or at the front if that is NULL. */
static inline void list_insert_after(struct list *list, struct list_node *before,
                                     struct list_node *node)
{
    struct list_node **to_node = before ? &before->next : &list->first;
    *node = (struct list_node){ *to_node, before };
    *(node->next ? &node->next->previous : &list->last) = node;
    *to_node = node;
}

static inline void list_remove(struct list *list, struct list_node *node)
{
    if (list->first == node)
        list->first = node->next;
    else
        node->previous->next = node->next;
    if (node->next)
        node->next->previous = node->previous;
    else
        list->last = node->previous;
}
