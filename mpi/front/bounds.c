/* bounds.c - MPI-1's calls and markers for a datatype's bounds. MPI 3.0 removed them, but both ABIs
 * keep them, and old solvers use them. */
#include "common/alloc.h"
#include "mpi/front/convert.h"

static int get_bounds(MPI_Datatype type, MPI_Aint *lower, MPI_Aint *extent)
{
    return error_from_core(core.Type_get_extent(FRONT_TO_CORE(Datatype, type), lower, extent));
}

FRONT_EXTRA(MPI_Type_extent, MPI_Datatype type, MPI_Aint *extent)
{
    return get_bounds(type, &(MPI_Aint){ 0 }, extent);
}

FRONT_EXTRA(MPI_Type_lb, MPI_Datatype type, MPI_Aint *lower)
{
    return get_bounds(type, lower, &(MPI_Aint){ 0 });
}

FRONT_EXTRA(MPI_Type_ub, MPI_Datatype type, MPI_Aint *upper)
{
    MPI_Aint lower = 0;
    int rc = get_bounds(type, &lower, upper);
    if (rc == MPI_SUCCESS)
        *upper += lower;
    return rc;
}

/* The lowest MPI_LB and the highest MPI_UB of a struct. */
struct markers {
    bool has_lower, has_upper;
    MPI_Aint lower, upper;
};

/* Makes each marker an empty block of bytes. Returns the new lengths, which the caller frees, or
 * NULL if there is no marker. */
static int *take_markers(struct front_array *types, const int lengths[],
                         const MPI_Aint displacements[], struct markers *markers)
{
    core_handle *type = types->items;
    int *shortened = NULL;
    for (size_t i = 0; lengths && displacements && i < types->count; i++) {
        if (type[i] != CORE_LB && type[i] != CORE_UB)
            continue;
        if (!shortened)
            shortened = memcpy(alloc_zeroed(types->count, sizeof *lengths), lengths,
                               types->count * sizeof *lengths);
        MPI_Aint at = displacements[i];
        if (lengths[i] > 0 && type[i] == CORE_LB && (!markers->has_lower || at < markers->lower))
            *markers = (struct markers){ true, markers->has_upper, at, markers->upper };
        if (lengths[i] > 0 && type[i] == CORE_UB && (!markers->has_upper || at > markers->upper))
            *markers = (struct markers){ markers->has_lower, true, markers->lower, at };
        shortened[i] = 0;
        type[i] = CORE_BYTE;
    }
    return shortened;
}

/* Replaces the type with one that has the markers' bounds. */
static int resize(core_handle *type, struct markers markers)
{
    core_handle inner = *type;
    MPI_Aint lower = 0, extent = 0;
    (void)core.Type_get_extent(inner, &lower, &extent); /* neither this nor the free can fail */
    MPI_Aint upper = markers.has_upper ? markers.upper : lower + extent;
    lower = markers.has_lower ? markers.lower : lower;
    *type = 0;
    int rc = core.Type_create_resized(inner, lower, upper - lower, type);
    (void)core.Type_free(&inner);
    return rc;
}

EXPORTED int PMPI_Type_create_struct(int count, const int blocklengths[],
                                     const MPI_Aint displacements[], const MPI_Datatype types[],
                                     MPI_Datatype *newtype)
{
    struct front_array members;
    struct markers markers = { 0 };
    core_handle made = 0;
    front_load_types(&members, types, count);
    int *shortened = take_markers(&members, blocklengths, displacements, &markers);
    int rc = core.Type_create_struct(count, shortened ? shortened : blocklengths, displacements,
                                     members.items, newtype ? &made : NULL);
    if (made && shortened)
        rc = resize(&made, markers);
    if (made)
        *newtype = (MPI_Datatype)front_from_core(made);
    free(shortened);
    front_array_free(&members);
    return error_from_core(rc);
}
PROFILING_ALIAS(MPI_Type_create_struct);
