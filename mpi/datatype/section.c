#include "mpi/datatype/section.h"

#include <stdlib.h>
#include <string.h>

#include "mpi/datatype/data_gpu.h"
#include "mpi/datatype/type_builder.h"

struct list section_copies_in_calls;

int section_check(struct data data, size_t size)
{
    MPI_Aint low, high, offset = (MPI_Aint)data.base;
    if (datatype_span(data.type, data.count, &low, &high) &&
        (low == high || (low >= -offset && high <= (MPI_Aint)size - offset)))
        return MPI_SUCCESS;
    return error_set(MPI_ERR_BUFFER, "the data does not fit in the %zu bytes of the array section",
                     size);
}

struct mapping {
    const struct section *section;
    /* Each is one step along a dimension: a byte, a run, a column of runs, and so on. */
    struct datatype *steps[SECTION_MAX_RANK];
    struct type_builder builder; /* all zeros while the blocks are only counted */
    MPI_Count blocks;
};

/* Covers a run with the largest steps that fit, so that a whole section takes one block. */
static void map_run(void *context, char *start, size_t length)
{
    struct mapping *m = context;
    for (size_t offset = (uintptr_t)start, end = offset + length; offset < end; m->blocks++) {
        struct datatype *step = m->steps[0];
        MPI_Aint displacement = 0;
        size_t count = 0;
        for (int i = 0; i < m->section->rank; i++) {
            struct section_dimension dimension = m->section->dimensions[i];
            size_t size = m->steps[i]->size, index = offset / size % (size_t)dimension.length;
            displacement += (MPI_Aint)index * dimension.stride;
            if (offset % size == 0 && end - offset >= size) {
                step = m->steps[i];
                count = min_size((end - offset) / size, (size_t)dimension.length - index);
            }
        }
        if (m->builder.type)
            type_builder_add(&m->builder, displacement, (MPI_Count)count, step);
        offset += count * step->size;
    }
}

int section_datatype(const struct section *section, struct data data, struct datatype **out)
{
    struct mapping m = { section, .steps = { datatype_byte } };
    int rc = MPI_SUCCESS;
    for (int i = 1; i < section->rank && rc == MPI_SUCCESS; i++) {
        struct type_builder b = type_builder_begin(1);
        type_builder_add(&b, 0, section->dimensions[i - 1].length, m.steps[i - 1]);
        type_builder_set_bounds(&b, 0, section->dimensions[i].stride);
        rc = type_builder_finish(&b, &m.steps[i]);
    }
    if (rc == MPI_SUCCESS) {
        data_each_run(&data, 0, data_size(&data), map_run, &m);
        m.builder = type_builder_begin(m.blocks);
        data_each_run(&data, 0, data_size(&data), map_run, &m);
        m.builder.type->basic = data.type->basic; /* for MPI_Accumulate */
        m.builder.type->committed = m.builder.type->is_section = true;
        rc = type_builder_finish(&m.builder, out);
    }
    for (int i = 1; i < section->rank; i++)
        object_release(m.steps[i]);
    return rc;
}

int section_copy_create(const struct section *section, bool is_written, struct section_copy **out)
{
    size_t size = section->size;
    struct data whole = data_of_bytes(section->base, 1);
    if (data_gpu(&whole))
        return error_set(MPI_ERR_BUFFER, "an array section on a GPU must be contiguous here");
    int rc = section_datatype(section, data_of_bytes(NULL, size), &whole.type);
    if (rc != MPI_SUCCESS)
        return rc;
    size_t header = round_up(sizeof **out, _Alignof(max_align_t));
    struct section_copy *copy = malloc(header + size * (1 + is_written));
    if (!copy) {
        object_release(whole.type);
        return error_no_memory(size);
    }
    char *bytes = (char *)copy + header;
    *copy = (struct section_copy){ .section = whole, bytes, is_written ? bytes + size : NULL };
    section_copy_in(*out = copy);
    return MPI_SUCCESS;
}

void section_copy_in(struct section_copy *copies)
{
    for (struct section_copy *copy = copies; copy; copy = copy->next) {
        data_pack_on_host(&copy->section, 0, copy->bytes, data_size(&copy->section));
        if (copy->before)
            memcpy(copy->before, copy->bytes, data_size(&copy->section));
    }
}

/* Only bytes that the operation changed are stored, since the program or another operation may have
 * written meanwhile to the parts of the section that this one does not use. */
static void store_changes(void *context, char *run, size_t length)
{
    struct section_copy *rest = context;
    const char *now = rest->bytes, *before = rest->before;
    for (size_t i = 0; i < length; i++)
        if (now[i] != before[i])
            run[i] = now[i];
    rest->bytes += length;
    rest->before += length;
}

void section_copy_out(struct section_copy *copies)
{
    for (struct section_copy *copy = copies; copy; copy = copy->next) {
        struct section_copy rest = *copy;
        if (copy->before)
            data_each_run(&copy->section, 0, data_size(&copy->section), store_changes, &rest);
    }
}

void section_copy_destroy(struct section_copy *copies)
{
    for (struct section_copy *next; copies; copies = next) {
        next = copies->next;
        object_release(copies->section.type);
        free(copies);
    }
}

int section_check_copy_slow(const void *buffer, struct data part)
{
    part.base = data_address(part.base, -(MPI_Aint)buffer);
    LIST_EACH (node, &section_copies_in_calls) {
        const struct section_copy *copy = CONTAINER_OF(node, struct section_copy, in_call);
        if (copy->bytes == buffer)
            return section_check(part, data_size(&copy->section));
    }
    return MPI_SUCCESS;
}
