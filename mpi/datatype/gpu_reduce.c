#include "mpi/datatype/gpu_reduce.h"

#include <sched.h>

#include "mpi/datatype/gpu_pipeline.h"

/* The call blocks anyway, so this waits for the default stream instead of recording an event. For
 * an operand in host memory, `gpu` is NULL and the pipeline stays unused. */
static struct gpu_pipeline open_operand(const struct data *data, size_t length)
{
    struct gpu_pipeline p = { .data = *data, .gpu = data_gpu(data), .length = length };
    gpu_finish_default_stream(p.gpu);
    return p;
}

static const char *read_operand(struct gpu_pipeline *p, size_t offset, size_t *length)
{
    if (!p->gpu)
        return data_bytes(&p->data) + offset;
    const char *bytes;
    while (!(bytes = gpu_pipeline_peek(p, offset, length)))
        sched_yield();
    return bytes;
}

/* The pipelines have the same length, so they cut it into the same chunks. A chunk's size is a
 * multiple of every element size, so no element is split. */
void gpu_reduce_on_host(op_kernel *kernel, size_t element_size, const struct data *out,
                        const struct data *a, const struct data *b, size_t length)
{
    struct gpu_pipeline left = open_operand(a, length), right = open_operand(b, length),
                        result = open_operand(out, length);
    /* Start on the right operand now, so that its copy overlaps the wait for the left one. */
    if (right.gpu)
        gpu_pipeline_fetch(&right);
    for (size_t offset = 0, part; offset < length; offset += part) {
        part = length - offset;
        const char *lefts = read_operand(&left, offset, &part);
        const char *rights = read_operand(&right, offset, &part);
        char *results = result.gpu ? gpu_pipeline_room(&result, &part) : data_bytes(out) + offset;
        ASSERT(part % element_size == 0);
        kernel(results, lefts, rights, part / element_size);
        if (result.gpu)
            gpu_pipeline_fill(&result, part);
    }
    while (!gpu_pipeline_flush(&result))
        sched_yield();
    gpu_pipeline_close(&left);
    gpu_pipeline_close(&right);
}
