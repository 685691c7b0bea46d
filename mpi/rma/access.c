#include "mpi/rma/access.h"

#include "mpi/rma/direct.h"
#include "mpi/rma/epoch.h"

static int check_range(const struct win *win, struct aim aim, MPI_Aint *offset)
{
    const struct target *target = &win->targets[aim.rank];
    bool is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC; /* whose target does the checking */
    MPI_Aint low, high;
    if (aim.displacement < 0 && !is_dynamic)
        return error_set(MPI_ERR_DISP, "the displacement is negative");
    if (__builtin_mul_overflow(aim.displacement, target->unit, offset) ||
        !datatype_reach(aim.type, aim.count, &low, &high) ||
        (!is_dynamic && (low < -*offset || high > target->size - *offset)))
        return error_set(MPI_ERR_RMA_RANGE, "the access is outside the %lld bytes of rank %d",
                         (long long)target->size, aim.rank);
    return MPI_SUCCESS;
}

static int check_lengths(const struct access *access)
{
    size_t target = data_size(&access->target);
    bool reads = access->kind == COMMAND_GET || access->kind == COMMAND_FETCH;
    if (access->kind != COMMAND_SWAP && data_size(&access->origin) > target)
        return error_set(MPI_ERR_TRUNCATE, "the origin has %zu bytes, but the target only %zu",
                         data_size(&access->origin), target);
    if (reads && target > data_size(&access->result))
        return error_set(MPI_ERR_TRUNCATE, "the target has %zu bytes, but there is room for %zu",
                         target, data_size(&access->result));
    return MPI_SUCCESS;
}

static void apply_directly(struct win *win, int rank, struct access *access)
{
    bool is_atomic = access->kind >= COMMAND_ACCUMULATE;
    access->target.base = address_at(win->targets[rank].base, (MPI_Aint)access->target.base);
    if (is_atomic)
        direct_begin_atomic(&win->guards[rank]);
    access_apply(access);
    if (is_atomic)
        direct_end_atomic(&win->guards[rank]);
}

static int perform(struct access access, struct aim aim, struct win *win, struct request **out)
{
    if (out)
        *out = &request_already_done;
    if (aim.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    MPI_Aint offset;
    access.target = data_of(win, aim.count, aim.type); /* any address will do for the check */
    int rc;
    if ((rc = data_check(&access.origin, "origin")) ||
        (rc = data_check(&access.result, "result")) ||
        (rc = data_check(&access.target, "target")) || (rc = check_lengths(&access)) ||
        (rc = window_check_rank(win, aim.rank)) || (rc = epoch_admit(win, aim.rank)) ||
        data_size(&access.target) == 0 || (rc = check_range(win, aim, &offset)))
        return rc;
    access.target.base = address_at(NULL, offset);
    if (!win->guards)
        return command_access(win, aim.rank, &access, out);
    apply_directly(win, aim.rank, &access);
    return MPI_SUCCESS;
}

int rma_put(struct data origin, struct aim aim, struct win *win, struct request **out)
{
    return perform((struct access){ COMMAND_PUT, origin, .result = data_none() }, aim, win, out);
}

int rma_get(struct data result, struct aim aim, struct win *win, struct request **out)
{
    return perform((struct access){ COMMAND_GET, data_none(), .result = result }, aim, win, out);
}

/* The standard wants one predefined type in both, but programs mix those of one kind and size. */
static bool is_held_alike(const struct data *origin, const struct datatype *target)
{
    if (!origin->type || !origin->count || !origin->type->size || !target->size)
        return true;
    const struct datatype *basic = origin->type->basic;
    return basic && basic->size == target->basic->size &&
           basic->category == target->basic->category;
}

static int reduce(struct access access, struct aim aim, struct win *win, struct request **out)
{
    access.basic = aim.type->basic;
    if (!access.op->kernels)
        return error_set(MPI_ERR_OP, "a one-sided call needs a predefined operation");
    if (!access.basic && aim.type->size)
        return error_set(MPI_ERR_TYPE, "the target's type is a mixture of types");
    int rc = access.op->commutes && aim.count ? op_check(access.op, aim.type) : MPI_SUCCESS;
    if (!rc && access.op->commutes && aim.count && !is_held_alike(&access.origin, aim.type))
        rc = error_set(MPI_ERR_TYPE, "the origin and the target are made of different types");
    return rc ? rc : perform(access, aim, win, out);
}

int rma_accumulate(struct data origin, struct aim aim, const struct op *op, struct win *win,
                   struct request **out)
{
    return reduce((struct access){ COMMAND_ACCUMULATE, origin, data_none(), .op = op }, aim, win,
                  out);
}

int rma_fetch(struct data origin, struct data result, struct aim aim, const struct op *op,
              struct win *win, struct request **out)
{
    if (op->object.handle == MPI_NO_OP)
        origin = data_none();
    return reduce((struct access){ COMMAND_FETCH, origin, result, .op = op }, aim, win, out);
}

int rma_swap(const void *value, const void *expected, void *result, struct aim aim, struct win *win)
{
    char values[2 * COMMAND_WIDEST_SWAP];
    size_t size = aim.type->size;
    if (aim.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (aim.type->leaves != 1 || !aim.type->dense || 2 * size > sizeof values)
        return error_set(MPI_ERR_TYPE, "the type is not a single number");
    if (!value || !expected)
        return error_set(MPI_ERR_BUFFER, "a buffer is a null pointer");
    data_pack(&(struct data){ (void *)value, 1, aim.type }, 0, values, size);
    data_pack(&(struct data){ (void *)expected, 1, aim.type }, 0, values + size, size);
    return perform((struct access){ COMMAND_SWAP, data_of_bytes(values, 2 * size),
                                    .result = data_of(result, 1, aim.type) },
                   aim, win, NULL);
}
