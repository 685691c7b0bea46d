#include "mpi/core/treap.h"

#include <stdbool.h>

static uint64_t max_with(uint64_t value, const struct treap *tree)
{
    return tree && tree->max_value > value ? tree->max_value : value;
}

/* Brings a node's totals up to date with its children's, and returns it. */
static struct treap *update(struct treap *node)
{
    node->count = treap_count(node->left) + 1 + treap_count(node->right);
    node->max_value = max_with(max_with(node->value, node->left), node->right);
    return node;
}

/* Outputs one tree with the keys below `key`, and another with the rest. */
static void split(struct treap *tree, uint64_t key, struct treap **below, struct treap **rest)
{
    if (!tree) {
        *below = *rest = NULL;
    } else if (tree->key < key) {
        split(tree->right, key, &tree->right, rest);
        *below = update(tree);
    } else {
        split(tree->left, key, below, &tree->left);
        *rest = update(tree);
    }
}

/* No key in `first` may be above one in `second`. */
static struct treap *join(struct treap *first, struct treap *second)
{
    if (!first || !second)
        return first ? first : second;
    if (first->priority > second->priority) {
        first->right = join(first->right, second);
        return update(first);
    }
    second->left = join(first, second->left);
    return update(second);
}

void treap_insert(struct treap **tree, struct treap *node)
{
    /* A linear congruential generator, with Knuth's constants. The library's lock guards it. */
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    *node = (struct treap){ node->key, node->value, .priority = state };
    struct treap *below, *rest;
    split(*tree, node->key, &below, &rest);
    *tree = join(join(below, update(node)), rest);
}

struct treap *treap_remove(struct treap **tree, uint64_t key)
{
    struct treap *root = *tree;
    if (!root)
        return NULL;
    if (root->key == key) {
        *tree = join(root->left, root->right);
        return root;
    }
    struct treap *removed = treap_remove(key < root->key ? &root->left : &root->right, key);
    update(root);
    return removed;
}

const struct treap *treap_at(const struct treap *tree, size_t index)
{
    while (tree && index != treap_count(tree->left)) {
        bool goes_left = index < treap_count(tree->left);
        index -= goes_left ? 0 : treap_count(tree->left) + 1;
        tree = goes_left ? tree->left : tree->right;
    }
    return tree;
}

uint64_t treap_max_value(const struct treap *tree, uint64_t key)
{
    uint64_t most = 0;
    for (; tree; tree = key < tree->key ? tree->left : tree->right)
        if (tree->key <= key)
            most = max_with(tree->value > most ? tree->value : most, tree->left);
    return most;
}
