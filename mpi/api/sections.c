/* sections.c - the exports of mpi/core/section_fortran.h. */
#include "mpi/api/bindings.h"
#include "mpi/datatype/section.h"

/* Arguments that are not valid are passed on, for the call itself to report or to ignore. */
static int open_section(const struct section *section, struct section_buffer *buffer)
{
    struct data data = data_of(NULL, buffer->count, datatype_of(handle_fromint(buffer->type)));
    if (runtime_check() || data_check(&(struct data){ section->base, data.count, data.type }, ""))
        return MPI_SUCCESS;
    if (buffer->use == SECTION_CONTIGUOUS &&
        section_check(data, (size_t)section->dimensions[0].length))
        return error_set(MPI_ERR_BUFFER, "the array section must be contiguous");
    int rc = section_check(data, section->size);
    struct datatype *type;
    struct section_copy *copy;
    if (!rc && buffer->use == SECTION_DATATYPE && data_size(&data) &&
        !(rc = section_datatype(section, data, &type))) {
        buffer->made = type;
        buffer->count = 1;
        buffer->type = handle_toint(object_publish(type));
    } else if (!rc && buffer->use >= SECTION_COPY_IN &&
               !(rc = section_copy_create(section, buffer->use == SECTION_COPY_INOUT, &copy))) {
        buffer->made = copy;
        buffer->base = copy->bytes;
        list_append(&section_copies_in_calls, &copy->in_call);
    }
    return rc;
}

EXPORTED int muster_section_open(const char *call, int owner, const struct section *section,
                                 struct section_buffer *buffer)
{
    lock_enter();
    int rc = open_section(section, buffer);
    void *object = NULL;
    for (enum handle_kind kind = HANDLE_FILE; rc && !object && kind <= HANDLE_COMM; kind++)
        object = handle_find(handle_fromint(owner), kind);
    if (rc != MPI_SUCCESS)
        return raise_error(call, object, rc);
    lock_leave();
    return MPI_SUCCESS;
}

EXPORTED void muster_section_close(const struct section_buffer *buffer, int holder)
{
    lock_enter();
    if (buffer->use == SECTION_DATATYPE) {
        object_withdraw(buffer->made);
    } else {
        struct section_copy *copy = buffer->made;
        struct coll *c = handle_find(handle_fromint(holder), HANDLE_REQUEST);
        list_remove(&section_copies_in_calls, &copy->in_call);
        bool is_adopted = io_adopt_copy(handle_fromint(holder), copy);
        if (!is_adopted && c && (c->request.persistent || !c->request.done)) {
            copy->next = c->copies;
            c->copies = copy;
        } else if (!is_adopted) {
            section_copy_out(copy);
            section_copy_destroy(copy);
        }
    }
    lock_leave();
}
