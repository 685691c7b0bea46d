#include "mpi/fortran/choice.h"

/* CFI_cdesc_t, as gfortran lays it out. The C compiler may not have ISO_Fortran_binding.h. */
struct standard_descriptor {
    char *base;
    size_t element_size;
    int version;
    signed char rank, attribute;
    short type;
    struct {
        MPI_Aint lower, length, stride; /* the stride is in bytes */
    } dimensions[];
};

/* What gfortran passes to a routine that is not BIND(C), and gfortran 8 to any routine. */
struct own_descriptor {
    char *base;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    MPI_Aint span; /* of no use, as gfortran leaves it unset in many allocatable arrays */
    struct {
        MPI_Aint stride, lower, upper; /* the stride is in elements */
    } dimensions[];
};

/* No type's code is 0, and the other layout has the highest bytes of a size in that place. */
static const struct standard_descriptor *as_standard(const void *descriptor)
{
    return ((const struct standard_descriptor *)descriptor)->type ? descriptor : NULL;
}

size_t choice_element_size(const void *descriptor)
{
    const struct own_descriptor *own = descriptor;
    return as_standard(descriptor) ? as_standard(descriptor)->element_size : own->element_size;
}

/* Joins the dimensions that have no gap between them. An array that is empty, unallocated or of
 * assumed size counts as contiguous. */
static void read_descriptor(const void *descriptor, struct section *section)
{
    const struct standard_descriptor *standard = as_standard(descriptor);
    const struct own_descriptor *own = descriptor;
    MPI_Aint size = (MPI_Aint)(section->size = choice_element_size(descriptor));
    struct section_dimension *last = section->dimensions;
    *last = (struct section_dimension){ size, 1 };
    section->base = own->base;
    section->rank = 1;
    for (int i = 0; own->base && size && i < (standard ? standard->rank : own->rank); i++) {
        MPI_Aint length = standard ? standard->dimensions[i].length
                                   : own->dimensions[i].upper - own->dimensions[i].lower + 1;
        MPI_Aint stride =
            standard ? standard->dimensions[i].stride : own->dimensions[i].stride * size;
        if (length <= 0)
            return;
        section->size *= (size_t)length;
        if (stride == last->length * last->stride)
            last->length *= length;
        else if (length > 1)
            *++last = (struct section_dimension){ length, stride };
    }
    section->rank += (int)(last - section->dimensions);
}

int choice_open(const char *call, int owner, struct section_buffer buffers[], int count)
{
    int rc = MPI_SUCCESS;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        struct section section;
        read_descriptor(buffers[i].descriptor, &section);
        buffers[i].base = section.base;
        if (section.rank > 1 && buffers[i].use != SECTION_ADDRESS)
            rc = muster_section_open(call, owner, &section, &buffers[i]);
    }
    return rc;
}
