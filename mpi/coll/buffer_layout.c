#include "mpi/coll/buffer_layout.h"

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
        if (count == 0) /* a rank with no neighbours may pass a null buffer */
            out->first = data_none();
        int rc = coll_check(c, &out->first, which);
        struct data all = out->first;
        all.count = (MPI_Count)((uint64_t)all.count * (uint64_t)count);
        return rc ? rc : section_check_copy(all.base, all);
    }
    int rc = check_arrays(layout, count, which);
    *out = coll_list_blocks(c, count);
    MPI_Count next = 0;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        struct data block =
            data_from_args(layout->first.base, numbers_at(layout->counts, i), layout->first.type);
        if (layout->form == BUFFER_FORM_W && block.count)
            block.type = datatype_of(layout->types[i]);
        MPI_Count displacement =
            layout->displacements.width ? numbers_at(layout->displacements, i) : next;
        MPI_Aint unit = layout->form == BUFFER_FORM_W || !block.type ? 1 : block.type->extent;
        out->each[i] =
            data_of(data_address(block.base, displacement * unit), block.count, block.type);
        /* In the w form the base may be MPI_BOTTOM, which is null, and the displacement the whole
         * address. So there the sum is checked, and not the base. */
        rc = coll_check(c, layout->form == BUFFER_FORM_W && block.count ? &out->each[i] : &block,
                        which);
        rc = rc ? rc : section_check_copy(block.base, out->each[i]);
        next += block.count;
    }
    return rc;
}
