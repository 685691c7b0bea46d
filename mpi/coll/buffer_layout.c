#include "mpi/coll/buffer_layout.h"

struct blocks coll_list_blocks(struct coll *c, int count)
{
    return (struct blocks){ .first = data_none(),
                            .each = coll_array(c, count, sizeof(struct data)) };
}

static int check_arrays(const struct buffer_layout *layout, int count, const char *which)
{
    if (buffer_layout_is_in_place(layout))
        return error_set(MPI_ERR_BUFFER, "the %s buffer cannot be MPI_IN_PLACE here", which);
    if (count &&
        (!layout->counts.values || (layout->displacements.width && !layout->displacements.values) ||
         (layout->form == BUFFER_FORM_W && !layout->types)))
        return error_set(MPI_ERR_ARG, "an array for the %s buffer is a null pointer", which);
    return MPI_SUCCESS;
}

int buffer_layout_to_blocks(struct coll *c, const struct buffer_layout *layout, int count,
                            const char *which, struct blocks *out)
{
    if (layout->form == BUFFER_FORM_UNIFORM) {
        *out = (struct blocks){ layout->first, .step = layout->first.count };
        if (count == 0) /* so its buffer may be null */
            out->first = data_none();
        return coll_check(c, &out->first, which);
    }
    int rc = check_arrays(layout, count, which);
    *out = coll_list_blocks(c, count);
    MPI_Count next = 0;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        struct data part =
            data_from_args(layout->first.base, numbers_at(layout->counts, i), layout->first.type);
        if (layout->form == BUFFER_FORM_W && part.count)
            part.type = datatype_of(layout->types[i]);
        MPI_Count place = layout->displacements.width ? numbers_at(layout->displacements, i) : next;
        MPI_Aint unit = layout->form == BUFFER_FORM_W || !part.type ? 1 : part.type->extent;
        out->each[i] = data_of(data_address(part.base, place * unit), part.count, part.type);
        /* With MPI_BOTTOM, a displacement in bytes may be the address. */
        rc = coll_check(c, layout->form == BUFFER_FORM_W && part.count ? &out->each[i] : &part,
                        which);
        next += part.count;
    }
    return rc;
}

struct blocks blocks_split(struct data whole, int count)
{
    MPI_Count each = whole.count / count;
    return (struct blocks){ data_part(&whole, 0, each), each, whole.count % count, NULL };
}

size_t blocks_size(const struct blocks *blocks, int count)
{
    if (!blocks->each)
        return (size_t)(blocks->first.count * count + blocks->longer) * blocks->first.type->size;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += data_size(&blocks->each[i]);
    return size;
}

struct blocks coll_packed_blocks(struct coll *c, const struct blocks *blocks, int count)
{
    char *next = coll_scratch(c, blocks_size(blocks, count));
    struct blocks packed = coll_list_blocks(c, count);
    for (int i = 0; i < count; i++) {
        struct data part = blocks_at(blocks, i);
        packed.each[i] = data_of_bytes(next, data_size(&part));
        next = data_address(next, packed.each[i].count);
    }
    return packed;
}
