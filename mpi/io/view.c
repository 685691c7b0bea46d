#include "mpi/io/view.h"

#include <stdio.h>

#include "mpi/core/abi_values.h"

/* Outputs the type as it is in the file, even if that then breaks the standard's rules. */
static int store_type(const struct view *view, struct datatype *type, const char *name,
                      bool is_writable, struct datatype **stored)
{
    if (!type || !type->committed)
        return error_set(MPI_ERR_TYPE, "the %s is not a committed datatype", name);
    int rc = datarep_translate(view->datarep, type, stored);
    if (rc != MPI_SUCCESS || !(*stored)->size)
        return rc;
    if ((*stored)->true_lb < 0 || (*stored)->extent <= 0 || (*stored)->goes_backwards)
        return error_set(MPI_ERR_TYPE, "the %s goes backwards", name);
    if (is_writable && (*stored)->overlaps)
        return error_set(MPI_ERR_TYPE, "the %s overlaps itself, and the file is writable", name);
    return MPI_SUCCESS;
}

int view_set(struct view *view, MPI_Offset displacement, struct datatype *etype,
             struct datatype *filetype, const char *datarep, bool is_writable)
{
    struct datatype *stored_etype = NULL;
    int rc = datarep ? datarep_find(datarep, &view->datarep)
                     : error_set(MPI_ERR_ARG, "datarep is a null pointer");
    if (!rc &&
        !(rc = store_type(view, filetype, "filetype", is_writable, &view->stored_filetype)) &&
        !(rc = store_type(view, etype, "etype", is_writable, &stored_etype)))
        view->etype_size = stored_etype->size;
    object_release(stored_etype);
    if (rc != MPI_SUCCESS)
        return rc;
    view->displacement = displacement;
    view->tiles_overlap =
        is_writable && (MPI_Aint)view->stored_filetype->size > view->stored_filetype->extent;
    view->etype = object_retain(etype);
    view->filetype = object_retain(filetype);
    if (displacement < 0)
        return error_set(MPI_ERR_ARG, "the displacement is negative");
    if (!view->etype_size || view->stored_filetype->size % view->etype_size)
        return error_set(MPI_ERR_TYPE, "the filetype is not made of whole etypes");
    return MPI_SUCCESS;
}

void view_clear(struct view *view)
{
    object_release(view->etype);
    object_release(view->filetype);
    object_release(view->stored_filetype);
}

static struct data view_data(const struct view *view)
{
    ASSERT(view->stored_filetype && view->etype_size > 0);
    return data_of(data_address(NULL, view->displacement), 1, view->stored_filetype);
}

int view_check_reach(const struct view *view, MPI_Offset position, size_t length)
{
    int64_t end = 0;
    MPI_Aint low, high;
    if (position < 0)
        return error_set(MPI_ERR_ARG, "the offset is negative (%lld)", (long long)position);
    if (length && !view->stored_filetype->size)
        return error_set(MPI_ERR_IO, "the view is empty");
    if (length &&
        (__builtin_mul_overflow(position, view->etype_size, &end) ||
         __builtin_add_overflow(end, length, &end) ||
         !datatype_span(view->stored_filetype, (end - 1) / (int64_t)view->stored_filetype->size + 1,
                        &low, &high) ||
         high > INT64_MAX - view->displacement))
        return error_set(MPI_ERR_ARG, "offset %lld is beyond any file", (long long)position);
    int64_t tile = (int64_t)view->stored_filetype->size;
    if (length && view->tiles_overlap && (end - 1) / tile != (end - (int64_t)length) / tile)
        return error_set(MPI_ERR_TYPE, "the access spans copies of the filetype that overlap");
    return MPI_SUCCESS;
}

static void store_offset(void *out, char *address, size_t length)
{
    *(MPI_Offset *)out = (MPI_Offset)address;
}

MPI_Offset view_offset_of_byte(const struct view *view, size_t byte)
{
    struct data data = view_data(view);
    MPI_Offset offset = view->displacement; /* an empty view has no byte to visit */
    data_each_run(&data, byte, data.type->size > 0, store_offset, &offset);
    return offset;
}

int view_byte_offset(const struct view *view, MPI_Offset position, MPI_Offset *offset)
{
    int rc = view_check_reach(view, position, view->stored_filetype->size > 0);
    if (rc == MPI_SUCCESS)
        *offset = view_offset_of_byte(view, (size_t)position * view->etype_size);
    return rc;
}

bool view_is_ascending(const struct view *view, size_t first, size_t length)
{
    const struct datatype *type = view->stored_filetype;
    return !type->overlaps && (type->true_ub - type->true_lb <= type->extent ||
                               first / type->size == (first + length - 1) / type->size);
}

struct run_joiner {
    MPI_Offset start, end; /* of the run that may yet grow */
    struct view_runs runs; /* those before it that have not been visited */
    void (*visit)(void *context, const struct view_runs *runs);
    void *context;
};

static void end_run(struct run_joiner *j)
{
    struct view_runs *runs = &j->runs;
    size_t length = (size_t)(j->end - j->start);
    if (runs->count == 1 && length == runs->length)
        runs->stride = j->start - runs->offset;
    if (length == runs->length &&
        (size_t)(j->start - runs->offset) == runs->count * (size_t)runs->stride) {
        runs->count++;
        return;
    }
    if (runs->length)
        j->visit(j->context, runs);
    *runs = (struct view_runs){ j->start, 0, length, 1 };
}

static void add_run(void *context, char *address, size_t length)
{
    struct run_joiner *j = context;
    if ((MPI_Offset)address != j->end) {
        end_run(j);
        j->start = (MPI_Offset)address;
    }
    j->end = (MPI_Offset)address + (MPI_Offset)length;
}

void view_each_runs(const struct view *view, size_t first, size_t length,
                    void (*visit)(void *context, const struct view_runs *runs), void *context)
{
    struct data data = view_data(view);
    struct run_joiner j = { .visit = visit, .context = context };
    data_each_run(&data, first, length, add_run, &j);
    end_run(&j);
    if (length)
        visit(context, &j.runs);
}

/* A binary search. The standard requires that a filetype's offsets never decrease. */
MPI_Offset view_position_of_end(const struct view *view, MPI_Offset size)
{
    MPI_Offset low = 0, high = view->stored_filetype->size ? size : 0;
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
             struct datatype **filetype, char *datarep)
{
    *displacement = view->displacement;
    *etype = object_retain(view->etype);
    *filetype = object_retain(view->filetype);
    snprintf(datarep, (size_t)abi_values.max_datarep_string, "%s", datarep_name(view->datarep));
    return MPI_SUCCESS;
}

int view_type_extent(const struct view *view, struct datatype *type, MPI_Count *extent)
{
    struct datatype *translated;
    int rc = datarep_translate(view->datarep, type, &translated);
    if (rc == MPI_SUCCESS) {
        *extent = translated->extent;
        object_release(translated);
    }
    return rc;
}
