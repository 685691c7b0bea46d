#include "mpi/core/object.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/attribute.h"
#include "mpi/core/runtime.h"

#define KIND(kind, null, error) [HANDLE_##kind] = { null, #null, error }

static const struct {
    const void *null;
    const char *null_name;
    int error;
} kinds[] = {
    KIND(ERRHANDLER, MPI_ERRHANDLER_NULL, MPI_ERR_ERRHANDLER),
    KIND(INFO, MPI_INFO_NULL, MPI_ERR_INFO),
    KIND(SESSION, MPI_SESSION_NULL, MPI_ERR_SESSION),
    KIND(REQUEST, MPI_REQUEST_NULL, MPI_ERR_REQUEST),
    KIND(MESSAGE, MPI_MESSAGE_NULL, MPI_ERR_ARG),
    KIND(FILE, MPI_FILE_NULL, MPI_ERR_FILE),
    KIND(WIN, MPI_WIN_NULL, MPI_ERR_WIN),
    KIND(COMM, MPI_COMM_NULL, MPI_ERR_COMM),
    KIND(DATATYPE, MPI_DATATYPE_NULL, MPI_ERR_TYPE),
    KIND(GROUP, MPI_GROUP_NULL, MPI_ERR_GROUP),
    KIND(OP, MPI_OP_NULL, MPI_ERR_OP),
    [HANDLE_KEYVAL] = { NULL, "MPI_KEYVAL_INVALID", MPI_ERR_KEYVAL },
};

void *object_create(size_t size, enum handle_kind kind, void (*destructor)(void *object))
{
    struct object *object = alloc_zeroed(1, size);
    *object =
        (struct object){ .kind = kind, .references = 1, .destructor = destructor, .name = "" };
    return object;
}

void object_predefine(void *any, enum handle_kind kind, const void *handle, const char *name)
{
    struct object *object = any;
    object->handle = (void *)handle;
    object->kind = kind;
    object->name = name;
    handle_predefine(handle, kind, object);
}

static void drop_attributes_and_name(struct object *object)
{
    attribute_drop_all(object);
    free(object->given_name);
    object->given_name = NULL;
}

void object_destroy(struct object *object)
{
    if (object->destructor)
        object->destructor(object);
    if (object->handle)
        handle_destroy(object->handle);
    drop_attributes_and_name(object);
    object_release(object->errhandler);
    object_release(object->hints);
    free(object);
}

void *object_publish(void *any)
{
    struct object *object = any;
    if (handle_is_predefined(object->handle)) {
        object->references--;
        return object->handle;
    }
    if (!object->handle)
        object->handle = handle_create(object->kind, object);
    handle_set_kind(object->handle, object->kind);
    object->program_references++;
    return object->handle;
}

void object_withdraw(void *any)
{
    struct object *object = any;
    if (handle_is_predefined(object->handle))
        return;
    if (--object->program_references == 0)
        handle_set_kind(object->handle, HANDLE_HIDDEN);
    object_release(object);
}

int object_free(void *any)
{
    struct object *object = any;
    /* Calls such as MPI_Comm_get_errhandler return predefined objects of these kinds, and the
     * standard tells the program to free what it gets. */
    bool may_be_freed = object->kind == HANDLE_ERRHANDLER || object->kind == HANDLE_GROUP;
    if (handle_is_predefined(object->handle) && !may_be_freed)
        return error_set(kinds[object->kind].error, "%s is predefined and cannot be freed",
                         object->name);
    int rc = object->program_references == 1 ? attribute_delete_all(object) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        object_withdraw(object);
    return rc;
}

void object_discard(void *any)
{
    struct object *object = any;
    if (handle_is_predefined(object->handle)) {
        handle_destroy(object->handle);
        drop_attributes_and_name(object);
    }
    if (object->program_references > 0) {
        object->references -= object->program_references - 1;
        object->program_references = 1;
        object_withdraw(object);
    }
}

int object_get_name(const void *handle, enum handle_kind kind, char *name, int *length)
{
    const struct object *object = handle_find(handle, kind);
    if (!object && handle != kinds[kind].null)
        return object_invalid_handle(handle, kind, "the handle");
    *length = snprintf(name, (size_t)abi_values.max_object_name, "%s",
                       object ? object->name : kinds[kind].null_name);
    return MPI_SUCCESS;
}

int object_set_name(void *any, const char *name)
{
    struct object *object = any;
    int length = (int)strnlen(name, (size_t)abi_values.max_object_name - 1);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    free(object->given_name);
    object->name = object->given_name = alloc_format("%.*s", length, name);
    return MPI_SUCCESS;
}

int object_invalid_handle(const void *handle, enum handle_kind kind, const char *parameter)
{
    bool needs_world = handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF;
    bool too_soon_or_late = needs_world ? runtime_check_world() != MPI_SUCCESS
                                        : kind >= HANDLE_REQUEST && runtime_check() != MPI_SUCCESS;
    if (!too_soon_or_late) /* in that case, the check has recorded the cause */
        error_describe("%s is %s", parameter,
                       handle == kinds[kind].null ? kinds[kind].null_name
                                                  : "not valid, or has been freed");
    return kinds[kind].error;
}
