#include "mpi/rma/rma.h"

#include "mpi/rma/am_origin.h"
#include "mpi/rma/epoch.h"
#include "mpi/rma/shm_window.h"

/* Outputs the offset in bytes. Only the target knows what is attached to a dynamic window, so there
 * its server checks the range. */
static int check_range(const struct win *win, struct rma_target target, MPI_Aint *offset)
{
    const struct window_rank *state = &win->ranks[target.rank];
    bool is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    MPI_Aint low, high;
    if (target.displacement < 0 && !is_dynamic)
        return error_set(MPI_ERR_DISP, "the displacement is negative");
    if (__builtin_mul_overflow(target.displacement, state->unit, offset) ||
        !datatype_span(target.type, target.count, &low, &high) ||
        (!is_dynamic && (low < -*offset || high > state->size - *offset)))
        return error_set(MPI_ERR_RMA_RANGE, "the access is outside the %lld bytes of rank %d",
                         (long long)state->size, target.rank);
    return MPI_SUCCESS;
}

/* data_check gets a copy, so that an entry point's operation stays in registers. */
static int check_buffer(struct data data, const char *which)
{
    return data_check(&data, which);
}

static int check_buffers(const struct rma_op *op)
{
    int rc;
    if ((op->kind != RMA_GET && (rc = check_buffer(op->origin, "origin"))) ||
        (rma_op_fetches(op) && (rc = check_buffer(op->result, "result"))) ||
        (rc = check_buffer(op->target, "target")))
        return rc;
    size_t target = data_size(&op->target);
    bool reads = op->kind == RMA_GET || op->kind == RMA_GET_ACCUMULATE;
    if (op->kind != RMA_COMPARE_AND_SWAP && data_size(&op->origin) > target)
        return error_set(MPI_ERR_TRUNCATE, "the origin has %zu bytes, but the target only %zu",
                         data_size(&op->origin), target);
    if (reads && target > data_size(&op->result))
        return error_set(MPI_ERR_TRUNCATE, "the target has %zu bytes, but there is room for %zu",
                         target, data_size(&op->result));
    return MPI_SUCCESS;
}

static void apply_in_shared_memory(struct win *win, int rank, struct rma_op *op)
{
    bool is_atomic = op->kind >= RMA_ACCUMULATE;
    op->target.base = data_address(win->ranks[rank].base, (MPI_Aint)op->target.base);
    if (is_atomic)
        shm_window_begin_atomic(&win->shm_locks[rank]);
    rma_op_apply(op);
    if (is_atomic)
        shm_window_end_atomic(&win->shm_locks[rank]);
}

static int perform(struct rma_op *op, struct rma_target target, struct win *win,
                   struct request **out)
{
    if (out)
        *out = &request_already_done;
    if (target.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    MPI_Aint offset;
    op->target = data_of(win, target.count, target.type); /* data_check refuses a null base */
    int rc;
    if ((rc = check_buffers(op)) || (rc = window_check_rank(win, target.rank)) ||
        (rc = epoch_check_access(win, target.rank)) || data_size(&op->target) == 0 ||
        (rc = check_range(win, target, &offset)))
        return rc;
    op->target.base = data_address(NULL, offset);
    if (win->shm_locks)
        apply_in_shared_memory(win, target.rank, op);
    else
        am_origin_send_op(win, target.rank, *op, out);
    return MPI_SUCCESS;
}

int rma_put(struct data origin, struct rma_target target, struct win *win, struct request **out)
{
    return perform(&(struct rma_op){ RMA_PUT, origin, data_none(), data_none(), NULL, NULL },
                   target, win, out);
}

int rma_get(struct data result, struct rma_target target, struct win *win, struct request **out)
{
    return perform(&(struct rma_op){ RMA_GET, data_none(), result, data_none(), NULL, NULL },
                   target, win, out);
}

/* The standard wants the same predefined type on both sides. Real programs mix types of the same
 * kind and size, such as MPI_INT and MPI_INT32_T, so those pass too. */
static bool has_like_elements(const struct data *origin, const struct datatype *target)
{
    if (!origin->type || !origin->count || !origin->type->size || !target->size)
        return true;
    const struct datatype *basic = origin->type->basic;
    return basic && basic->size == target->basic->size && basic->category & target->basic->category;
}

/* MPI_REPLACE and MPI_NO_OP take any type, so their types are not checked. They are the only
 * predefined operations that do not commute. */
static int reduce(struct rma_op *op, struct rma_target target, struct win *win,
                  struct request **out)
{
    op->basic = target.type->basic;
    if (!op->reduction->kernels)
        return error_set(MPI_ERR_OP, "a one-sided call needs a predefined operation");
    if (!op->basic && target.type->size)
        return error_set(MPI_ERR_TYPE, "the target's type is a mixture of types");
    int rc = op->reduction->commutes && target.count ? op_check(op->reduction, target.type)
                                                     : MPI_SUCCESS;
    if (!rc && op->reduction->commutes && target.count &&
        !has_like_elements(&op->origin, target.type))
        rc = error_set(MPI_ERR_TYPE, "the origin and the target are made of different types");
    return rc ? rc : perform(op, target, win, out);
}

int rma_accumulate(struct data origin, struct rma_target target, const struct op *op,
                   struct win *win, struct request **out)
{
    return reduce(&(struct rma_op){ RMA_ACCUMULATE, origin, data_none(), .reduction = op }, target,
                  win, out);
}

int rma_get_accumulate(struct data origin, struct data result, struct rma_target target,
                       const struct op *op, struct win *win, struct request **out)
{
    if (op->object.handle == MPI_NO_OP)
        origin = data_of_bytes(win, 0); /* data_check is slower with a null base */
    return reduce(&(struct rma_op){ RMA_GET_ACCUMULATE, origin, result, .reduction = op }, target,
                  win, out);
}

int rma_compare_and_swap(const void *value, const void *expected, void *result,
                         struct rma_target target, struct win *win)
{
    char values[2 * RMA_MAX_SWAP_SIZE];
    size_t size = target.type->size;
    if (target.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (target.type->basic_elements != 1 || !target.type->dense || 2 * size > sizeof values)
        return error_set(MPI_ERR_TYPE, "the type is not a single number");
    if (!value || !expected)
        return error_set(MPI_ERR_BUFFER, "a buffer is a null pointer");
    data_pack(&(struct data){ (void *)value, 1, target.type }, 0, values, size);
    data_pack(&(struct data){ (void *)expected, 1, target.type }, 0, values + size, size);
    return perform(&(struct rma_op){ RMA_COMPARE_AND_SWAP, data_of_bytes(values, 2 * size),
                                     .result = data_of(result, 1, target.type) },
                   target, win, NULL);
}
