#include "mpi/datatype/datatype.h"

static MPI_Count amount_in(const struct datatype *type, bool in_bytes)
{
    return (MPI_Count)(in_bytes ? type->size : type->basic_elements);
}

/* Converts a number of packed bytes to a number of basic elements, or the reverse. Whole repeats
 * are converted by division, then whole blocks, and the rest inside the next block's type. */
static MPI_Count convert_amount(const struct datatype *type, MPI_Count amount, bool from_bytes)
{
    for (MPI_Count result = 0; type->size;) {
        MPI_Count repeats = type->block_count ? (MPI_Count)type->repeats : 1;
        MPI_Count unit = amount_in(type, from_bytes) / repeats;
        result += amount / unit * (amount_in(type, !from_bytes) / repeats);
        amount %= unit;
        if (!amount || !type->block_count)
            return amount ? MPI_UNDEFINED : result;
        for (const struct datatype_block *block = type->blocks;; block++) {
            type = block->type;
            MPI_Count length = (MPI_Count)(block->bytes / type->size);
            if (amount < length * amount_in(type, from_bytes))
                break;
            amount -= length * amount_in(type, from_bytes);
            result += length * amount_in(type, !from_bytes);
        }
    }
    return 0;
}

MPI_Count datatype_basic_elements_in(const struct datatype *type, MPI_Count bytes)
{
    return convert_amount(type, bytes, true);
}

MPI_Count datatype_bytes_in(const struct datatype *type, MPI_Count basic_elements)
{
    return convert_amount(type, basic_elements, false);
}

bool datatype_span(const struct datatype *type, MPI_Count count, MPI_Aint *low, MPI_Aint *high)
{
    MPI_Aint last;
    *low = *high = 0;
    return !count || !type->size ||
           !(__builtin_mul_overflow(count - 1, type->extent, &last) ||
             __builtin_add_overflow(type->true_lb, last < 0 ? last : 0, low) ||
             __builtin_add_overflow(type->true_ub, last > 0 ? last : 0, high));
}

int datatype_size(const struct datatype *type, MPI_Count *size)
{
    *size = (MPI_Count)type->size;
    return MPI_SUCCESS;
}

int datatype_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent)
{
    *lb = type->lb;
    *extent = type->extent;
    return MPI_SUCCESS;
}

int datatype_true_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent)
{
    *lb = type->true_lb;
    *extent = type->true_ub - type->true_lb;
    return MPI_SUCCESS;
}

int datatype_commit(struct datatype *type)
{
    type->committed = true;
    return MPI_SUCCESS;
}

int datatype_get_address(const void *location, MPI_Aint *address)
{
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

MPI_Aint datatype_aint_add(MPI_Aint base, MPI_Aint displacement)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)displacement);
}

MPI_Aint datatype_aint_diff(MPI_Aint a, MPI_Aint b)
{
    return (MPI_Aint)((uintptr_t)a - (uintptr_t)b);
}
