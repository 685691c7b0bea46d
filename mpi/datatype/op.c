#include "mpi/datatype/op.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>

#include "mpi/core/abi_values.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/data_gpu.h"
#include "mpi/datatype/gpu_reduce.h"
#include "mpi/datatype/host_copy.h"
#include "mpi/datatype/span.h"

enum { CHUNK = 4096 }; /* the bytes in each of reduce_in_chunks' buffers on the stack */

int op_check(const struct op *op, const struct datatype *type)
{
    const struct datatype *basic = type->basic;
    if (!op->kernels || !type->size ||
        (basic && op->kernels->categories & basic->category &&
         op->kernels->by_element[basic->element]))
        return MPI_SUCCESS;
    return error_set(MPI_ERR_OP, "%s cannot reduce %s", op->object.name,
                     basic ? basic->object.name : "a mixture of types");
}

/* Returns true if a kernel can work on the buffer in place. */
static bool is_array_of(const struct data *data, const struct datatype *basic)
{
    return basic->dense && data_is_contiguous(data) &&
           ((uintptr_t)data_bytes(data) & (basic->alignment - 1)) == 0;
}

/* Reduces buffers that are strided or misaligned, by copying them piece by piece into arrays.
 * Packing alone would not do: a pair such as MPI_DOUBLE_INT has padding in an array, and none when
 * it is packed. */
static void reduce_in_chunks(op_kernel *kernel, struct datatype *basic, const struct data *out,
                             const struct data *a, const struct data *b, size_t length)
{
    alignas(max_align_t) char left[CHUNK], right[CHUNK], packed[CHUNK];
    size_t most = CHUNK / (size_t)basic->extent * basic->size;
    for (size_t offset = 0; offset < length; offset += most) {
        size_t part = min_size(most, length - offset);
        struct data lefts = data_of(left, 0, basic), rights = data_of(right, 0, basic);
        size_t to_pad = basic->dense ? 0 : part; /* other types are arrays once they are packed */
        data_pack(a, offset, to_pad ? packed : left, part);
        data_unpack(&lefts, 0, packed, to_pad);
        data_pack(b, offset, to_pad ? packed : right, part);
        data_unpack(&rights, 0, packed, to_pad);
        kernel(left, left, right, part / basic->size);
        data_pack(&lefts, 0, packed, to_pad);
        data_unpack(out, offset, to_pad ? packed : left, part);
    }
}

/* Applies a predefined operation to buffers of any layout, in any memory. */
NOINLINE static void reduce_any_layout(const struct op *op, struct datatype *basic,
                                       const struct data *out, const struct data *a,
                                       const struct data *b)
{
    size_t length = min_size(data_size(a), data_size(b));
    if (!length)
        return;
    op_kernel *kernel = op->kernels->by_element[basic->element];
    ASSERT(kernel);
    const struct data *operands[] = { out, a, b };
    bool are_arrays = basic->dense, has_gpu = false;
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        bool is_on_gpu = data_gpu(operands[i]); /* its pipeline packs it into an array */
        are_arrays = are_arrays && (is_on_gpu || is_array_of(operands[i], basic));
        has_gpu |= is_on_gpu;
    }
    if (!are_arrays)
        reduce_in_chunks(kernel, basic, out, a, b, length);
    else if (has_gpu)
        gpu_reduce_on_host(kernel, basic->size, out, a, b, length / basic->size * basic->size);
    else
        kernel(data_bytes(out), data_bytes(a), data_bytes(b), length / basic->size);
}

/* Computes result = operand OP result with a user-defined operation. One that takes an int count is
 * called for at most INT_MAX elements at a time. */
NOINLINE static void call_user_function(const struct op *op, struct data operand,
                                        struct data result)
{
    struct host_copy input = host_copy_open(operand), output = host_copy_open(result);
    struct data from = input.data, into = output.data;
    /* The function needs a valid handle, and the program may have freed its own by now. */
    MPI_Datatype handle = abi_values.handle_for_callback(object_publish(object_retain(into.type)),
                                                         op->object.is_fortran);
    lock_leave();
    for (MPI_Count first = 0, count; first < into.count; first += count) {
        count = op->large_function || into.count - first < INT_MAX ? into.count - first : INT_MAX;
        void *in = data_part(&from, first, count).base, *out = data_part(&into, first, count).base;
        if (op->large_function)
            op->large_function(in, out, &(MPI_Count){ count }, &(MPI_Datatype){ handle });
        else
            op->function(in, out, &(int){ (int)count }, &(MPI_Datatype){ handle });
    }
    lock_enter();
    host_copy_close(&input, false);
    host_copy_close(&output, true);
    object_withdraw(into.type);
}

void op_reduce(const struct op *op, struct data out, const void *a, const void *b)
{
    struct data left = data_of(a, out.count, out.type), right = data_of(b, out.count, out.type);
    if (op->kernels && out.type == out.type->basic &&
        !(UNLIKELY(gpu_has_driver) && (data_gpu(&out) || data_gpu(&left) || data_gpu(&right)))) {
        ASSERT(op->kernels->by_element[out.type->element]);
        op->kernels->by_element[out.type->element](out.base, a, b, (size_t)out.count);
    } else if (op->kernels) {
        reduce_any_layout(op, out.type->basic, &out, &left, &right);
    } else if (out.base == a) {
        call_user_function(op, left, right);
        data_copy(&out, &right);
    } else {
        data_copy(&out, &right);
        call_user_function(op, left, out);
    }
}

void op_accumulate(const struct op *op, struct datatype *basic, const struct data *from,
                   const struct data *into)
{
    ASSERT(op->kernels);
    if (op->object.handle == MPI_REPLACE)
        data_copy(into, from);
    else if (op->object.handle != MPI_NO_OP)
        reduce_any_layout(op, basic, into, from, into);
}

int op_create(void (*function)(void), int commutes, struct op **out, bool is_large)
{
    if (!function)
        return error_set(MPI_ERR_ARG, "the function is a null pointer");
    struct op *op = *out = object_create(sizeof *op, HANDLE_OP, NULL);
    op->commutes = commutes;
    if (is_large)
        op->large_function = (MPI_User_function_c *)function;
    else
        op->function = (MPI_User_function *)function;
    return MPI_SUCCESS;
}

int op_commutes(const struct op *op, int *commutes)
{
    *commutes = op->commutes;
    return MPI_SUCCESS;
}

NOINLINE static int reduce_from_copy(const struct op *op, struct data from, struct data result)
{
    MPI_Aint low;
    size_t size = data_footprint(&from, &low);
    void *memory = malloc(size);
    if (!memory)
        return error_no_memory(size);
    struct data copy = data_of(data_address(memory, -low), from.count, from.type);
    data_copy(&copy, &from);
    op_reduce(op, result, copy.base, result.base);
    free(memory);
    return MPI_SUCCESS;
}

int op_reduce_local(struct data from, void *into, const struct op *op)
{
    struct data result = data_of(into, from.count, from.type);
    int rc;
    if ((rc = data_check(&from, "input")) || (rc = data_check(&result, "output")) ||
        (rc = op_check(op, from.type)))
        return rc;
    if (span_overlaps_partly(&from, &result))
        return reduce_from_copy(op, from, result);
    op_reduce(op, result, from.base, into);
    return MPI_SUCCESS;
}
