#include "mpi/datatype/flattened_type.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/datatype/type_builder.h"

/* A type is this header followed by its blocks, in the host's byte order. A contiguous or empty
 * type is sent with no blocks: `repeats` is then its size, and `stride` its first byte's
 * displacement. */
struct flattened_type {
    int64_t extent, repeats, stride, block_count;
};

/* If `has_new_type` is set, the block's type follows it. Otherwise it has the previous block's
 * type. `length` counts elements of that type. */
struct flattened_block {
    int64_t displacement, length, has_new_type;
};

struct reader {
    const char *next;
    size_t left;
};

/* The blocks of one type that are still to be written. */
struct unwritten {
    const struct datatype_block *first, *next, *end;
};

static struct unwritten write_head(const struct datatype *type, struct buffer *out)
{
    struct flattened_type head = { type->extent, (int64_t)type->size, type->first_byte, 0 };
    if (!type->contiguous && type->size)
        head = (struct flattened_type){ type->extent, (int64_t)type->repeats, type->stride,
                                        (int64_t)type->block_count };
    buffer_append(out, &head, sizeof head);
    return (struct unwritten){ type->blocks, type->blocks,
                               head.block_count ? type->blocks + head.block_count : type->blocks };
}

void flattened_type_write(const struct datatype *type, struct buffer *out)
{
    /* The members of a predefined pair take one more level. */
    struct unwritten *path = alloc_resize(NULL, (size_t)type->depth + 2, sizeof *path);
    path[0] = write_head(type, out);
    for (int level = 0; level >= 0;) {
        if (path[level].next == path[level].end) {
            level--;
            continue;
        }
        const struct datatype_block *block = path[level].next++;
        struct flattened_block flattened = { block->displacement,
                                             (int64_t)(block->bytes / block->type->size),
                                             block == path[level].first ||
                                                 block->type != block[-1].type };
        buffer_append(out, &flattened, sizeof flattened);
        if (flattened.has_new_type)
            path[++level] = write_head(block->type, out);
    }
    free(path);
}

/* Reads the next `length` bytes. Returns false if fewer are left. */
static bool take(struct reader *in, void *out, size_t length)
{
    if (in->left < length)
        return false;
    memcpy(out, in->next, length);
    in->next += length;
    in->left -= length;
    return true;
}

/* A type whose blocks are being read. */
struct unfinished {
    struct unfinished *outer; /* the type whose current block is of this one, or NULL */
    struct flattened_type head;
    struct type_builder builder;
    int64_t blocks_read;
    struct flattened_block block; /* the current one */
    struct datatype *old;         /* its type */
};

/* A malformed head sets the builder's error. */
static struct unfinished *begin_type(struct reader *in, struct unfinished *outer)
{
    struct unfinished *u = alloc_zeroed(1, sizeof *u);
    bool is_valid = take(in, &u->head, sizeof u->head) &&
                    (uint64_t)u->head.block_count <= in->left / sizeof(struct flattened_block) &&
                    (!u->head.block_count || u->head.repeats >= 1);
    u->outer = outer;
    u->builder = type_builder_begin(is_valid ? u->head.block_count : 0);
    if (!is_valid)
        u->builder.error = MPI_ERR_TYPE;
    return u;
}

static void add_block(struct unfinished *u)
{
    if (u->old)
        type_builder_add(&u->builder, u->block.displacement, u->block.length, u->old);
    else
        u->builder.error = MPI_ERR_TYPE;
    u->blocks_read++;
}

/* Frees `u`. Returns NULL if the type is malformed. */
static struct datatype *finish_type(struct unfinished *u)
{
    struct datatype *type = NULL;
    if (u->head.block_count && !u->builder.error)
        type_builder_repeat(&u->builder, u->head.repeats, u->head.stride);
    else
        type_builder_add(&u->builder, u->head.stride, u->head.repeats, datatype_byte);
    type_builder_set_bounds(&u->builder, 0, u->head.extent);
    int rc = type_builder_finish(&u->builder, &type);
    object_release(u->old);
    free(u);
    return rc == MPI_SUCCESS ? type : NULL;
}

struct datatype *flattened_type_read(const void *flattened, size_t length)
{
    struct reader in = { flattened, length };
    int level = 0;
    for (struct unfinished *u = begin_type(&in, NULL);;) {
        if (u->builder.error || u->blocks_read == u->head.block_count) {
            struct unfinished *outer = u->outer;
            struct datatype *type = finish_type(u);
            if (!(u = outer))
                return type;
            level--;
            object_release(u->old);
            u->old = type;
            add_block(u);
        } else if (level > DATATYPE_MAX_DEPTH || !take(&in, &u->block, sizeof u->block)) {
            u->builder.error = MPI_ERR_TYPE;
        } else if (u->block.has_new_type) {
            u = begin_type(&in, u);
            level++;
        } else {
            add_block(u);
        }
    }
}
