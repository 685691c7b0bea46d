/* datatype.c - the input is a flattened datatype, as an origin sends it to a window's target. A
 * type that is accepted must keep its size and its extent when it is flattened and read again, and
 * must be packed as the model says. */
#include "mpi/datatype/flattened_type.h"
#include "pmi/protocol.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/packing_model.h"

/* The library refers to this, but no input reaches it. */
const struct pmi_protocol pmi_protocol_pmix;

static struct datatype *read_and_check(const char *bytes, size_t length)
{
    struct datatype *type = flattened_type_read(bytes, length);
    assert(!type || type->depth <= DATATYPE_MAX_DEPTH);
    return type;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    if (!datatype_byte)
        datatype_predefine_all();
    struct datatype *type = read_and_check(data, size);
    if (!type)
        return 0;
    static struct packing_model model;
    if (model_begin(&model, type, 1 + (MPI_Count)size % 11)) {
        size_t offset = (unsigned char)data[size - 1] % model.length;
        model_check_range(&model, offset, model.length - offset - (model.length - offset) / 3);
    }
    struct buffer flattened = { 0 };
    flattened_type_write(type, &flattened);
    struct datatype *copy = read_and_check(buffer_bytes(&flattened), buffer_length(&flattened));
    assert(copy && copy->size == type->size && copy->extent == type->extent);
    object_release(copy);
    object_release(type);
    buffer_free(&flattened);
    return 0;
}
