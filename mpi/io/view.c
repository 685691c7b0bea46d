#include "mpi/io/view.h"

#include <stdio.h>

int view_set(struct view *view, MPI_Offset displacement, struct datatype *etype,
             struct datatype *filetype, const char *representation)
{
    struct datatype *unit = NULL;
    int rc;
    if ((rc = representation_find(representation, &view->representation)) ||
        (rc = representation_translate(view->representation, filetype, &view->tile)) ||
        (rc = representation_translate(view->representation, etype, &unit)))
        return rc;
    view->unit = unit->size;
    object_release(unit);
    view->displacement = displacement;
    view->etype = object_retain(etype);
    view->filetype = object_retain(filetype);
    if (displacement < 0)
        return error_set(MPI_ERR_ARG, "the displacement is negative");
    if (!view->unit || view->tile->size % view->unit)
        return error_set(MPI_ERR_TYPE, "the filetype is not made of whole etypes");
    if (view->tile->size && (view->tile->true_lb < 0 || view->tile->extent <= 0))
        return error_set(MPI_ERR_TYPE, "the filetype goes backwards");
    return MPI_SUCCESS;
}

void view_clear(struct view *view)
{
    object_release(view->etype);
    object_release(view->filetype);
    object_release(view->tile);
}

struct data view_data(const struct view *view)
{
    return data_of(address_at(NULL, view->displacement), 1, view->tile);
}

int view_check_reach(const struct view *view, MPI_Offset position, size_t length)
{
    int64_t end;
    MPI_Aint low, high;
    if (position < 0)
        return error_set(MPI_ERR_ARG, "the offset is negative (%lld)", (long long)position);
    if (length && !view->tile->size)
        return error_set(MPI_ERR_IO, "the view is empty");
    if (length &&
        (__builtin_mul_overflow(position, view->unit, &end) ||
         __builtin_add_overflow(end, length, &end) ||
         !datatype_reach(view->tile, (end - 1) / (int64_t)view->tile->size + 1, &low, &high) ||
         high > INT64_MAX - view->displacement))
        return error_set(MPI_ERR_ARG, "offset %lld is beyond any file", (long long)position);
    return MPI_SUCCESS;
}

static void note_address(void *out, char *address, size_t length)
{
    *(MPI_Offset *)out = (MPI_Offset)address;
}

int view_byte_offset(const struct view *view, MPI_Offset position, MPI_Offset *offset)
{
    struct data data = view_data(view);
    size_t length = view->tile->size > 0;
    int rc = view_check_reach(view, position, length);
    if (rc == MPI_SUCCESS) {
        *offset = view->displacement;
        data_each_run(&data, (size_t)position * view->unit, length, note_address, offset);
    }
    return rc;
}

MPI_Offset view_position_of_end(const struct view *view, MPI_Offset size)
{
    MPI_Offset low = 0, high = view->tile->size ? size : 0;
    while (low < high) {
        MPI_Offset middle = low + (high - low) / 2, offset = 0;
        if (view_byte_offset(view, middle, &offset) == MPI_SUCCESS && offset < size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int view_get(const struct view *view, MPI_Offset *displacement, struct datatype **etype,
             struct datatype **filetype, char *representation)
{
    *displacement = view->displacement;
    *etype = object_retain(view->etype);
    *filetype = object_retain(view->filetype);
    snprintf(representation, MPI_MAX_DATAREP_STRING, "%s",
             representation_name(view->representation));
    return MPI_SUCCESS;
}

int view_type_extent(const struct view *view, struct datatype *type, MPI_Count *extent)
{
    struct datatype *translated;
    int rc = representation_translate(view->representation, type, &translated);
    if (rc == MPI_SUCCESS) {
        *extent = translated->extent;
        object_release(translated);
    }
    return rc;
}
