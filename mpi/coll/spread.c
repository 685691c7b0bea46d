#include "mpi/coll/spread.h"

struct parts coll_list_parts(struct coll *c, int count)
{
    return (struct parts){ .first = data_none(),
                           .each = coll_array(c, count, sizeof(struct data)) };
}

static int check_arrays(const struct spread *spread, int count, const char *which)
{
    if (spread_is_in_place(spread))
        return error_set(MPI_ERR_BUFFER, "the %s buffer cannot be MPI_IN_PLACE here", which);
    if (count &&
        (!spread->counts.values || (spread->displacements.width && !spread->displacements.values) ||
         (spread->form == SPREAD_MIXED && !spread->types)))
        return error_set(MPI_ERR_ARG, "an array for the %s buffer is a null pointer", which);
    return MPI_SUCCESS;
}

int spread_divide(struct coll *c, const struct spread *spread, int count, const char *which,
                  struct parts *out)
{
    if (spread->form == SPREAD_EVEN) {
        *out = (struct parts){ spread->first, .step = spread->first.count };
        if (count == 0) /* so its buffer may be null */
            out->first = data_none();
        return coll_check(c, &out->first, which);
    }
    int rc = check_arrays(spread, count, which);
    *out = coll_list_parts(c, count);
    MPI_Count next = 0;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        struct data part =
            data_given(spread->first.base, numbers_at(spread->counts, i), spread->first.type);
        if (spread->form == SPREAD_MIXED && part.count)
            part.type = datatype_of(spread->types[i]);
        MPI_Count place = spread->displacements.width ? numbers_at(spread->displacements, i) : next;
        MPI_Aint unit = spread->form == SPREAD_MIXED || !part.type ? 1 : part.type->extent;
        out->each[i] = data_of(address_at(part.base, place * unit), part.count, part.type);
        /* With MPI_BOTTOM, a displacement in bytes may be the address. */
        rc = coll_check(c, spread->form == SPREAD_MIXED && part.count ? &out->each[i] : &part,
                        which);
        next += part.count;
    }
    return rc;
}

struct parts parts_dividing(struct data whole, int count)
{
    MPI_Count each = whole.count / count;
    return (struct parts){ data_part(&whole, 0, each), each, whole.count % count, NULL };
}

size_t parts_size(const struct parts *parts, int count)
{
    if (!parts->each)
        return (size_t)(parts->first.count * count + parts->longer) * parts->first.type->size;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += data_size(&parts->each[i]);
    return size;
}

struct parts parts_packed_like(struct coll *c, const struct parts *parts, int count)
{
    char *next = coll_scratch(c, parts_size(parts, count));
    struct parts packed = coll_list_parts(c, count);
    for (int i = 0; i < count; i++) {
        struct data part = part_of(parts, i);
        packed.each[i] = data_of_bytes(next, data_size(&part));
        next = address_at(next, packed.each[i].count);
    }
    return packed;
}
