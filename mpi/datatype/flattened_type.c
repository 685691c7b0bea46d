#include "mpi/datatype/flattened_type.h"

#include <string.h>

#include "mpi/datatype/type_builder.h"

/* Limits the recursion, which a malformed encoding could otherwise drive off the stack. */
enum { MAX_DEPTH = 1000 };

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

static int write_type(const struct datatype *type, int depth, struct buffer *out)
{
    if (depth > MAX_DEPTH)
        return error_set(MPI_ERR_TYPE, "the type is nested more than %d deep", MAX_DEPTH);
    struct flattened_type head = { type->extent, (int64_t)type->size, type->first_byte, 0 };
    if (!type->contiguous && type->size)
        head = (struct flattened_type){ type->extent, (int64_t)type->repeats, type->stride,
                                        (int64_t)type->block_count };
    buffer_append(out, &head, sizeof head);
    int rc = MPI_SUCCESS;
    for (int64_t i = 0; i < head.block_count && rc == MPI_SUCCESS; i++) {
        const struct datatype_block *block = &type->blocks[i];
        struct flattened_block flattened = { block->displacement,
                                             (int64_t)(block->bytes / block->type->size),
                                             i == 0 || block->type != block[-1].type };
        buffer_append(out, &flattened, sizeof flattened);
        if (flattened.has_new_type)
            rc = write_type(block->type, depth + 1, out);
    }
    return rc;
}

int flattened_type_write(const struct datatype *type, struct buffer *out)
{
    return write_type(type, 0, out);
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

static struct datatype *read_type(struct reader *in, int depth)
{
    struct flattened_type head;
    if (depth > MAX_DEPTH || !take(in, &head, sizeof head) ||
        (uint64_t)head.block_count > in->left / sizeof(struct flattened_block) ||
        (head.block_count && head.repeats < 1))
        return NULL;
    struct type_builder b = type_builder_begin(head.block_count);
    struct datatype *old = NULL, *type = NULL;
    for (int64_t i = 0; i < head.block_count && !b.error; i++) {
        struct flattened_block block = { 0 };
        bool is_whole = take(in, &block, sizeof block);
        if (block.has_new_type) {
            object_release(old);
            old = read_type(in, depth + 1);
        }
        if (is_whole && old)
            type_builder_add(&b, block.displacement, block.length, old);
        else
            b.error = MPI_ERR_TYPE;
    }
    object_release(old);
    if (head.block_count)
        type_builder_repeat(&b, head.repeats, head.stride);
    else
        type_builder_add(&b, head.stride, head.repeats, datatype_byte);
    type_builder_set_bounds(&b, 0, head.extent);
    return type_builder_finish(&b, &type) == MPI_SUCCESS ? type : NULL;
}

struct datatype *flattened_type_read(const void *flattened, size_t length)
{
    return read_type(&(struct reader){ flattened, length }, 0);
}
