#include "mpi/core/errhandler.h"

#include "common/message.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/lock.h"

struct errhandler errhandler_fatal = { .object.references = 1, .is_fatal = true };
static struct errhandler aborting = { .object.references = 1, .is_fatal = true };
static struct errhandler returning = { .object.references = 2 };

struct object errhandler_null_file = {
    .handle = MPI_FILE_NULL, .kind = HANDLE_FILE, .references = 1, .errhandler = &returning
};

static _Thread_local struct object *chosen_owner;

/* This runs when the library is loaded, because MPI_Session_init takes a handler before MPI starts.
 */
__attribute__((constructor)) static void predefine(void)
{
    object_predefine(&errhandler_fatal, HANDLE_ERRHANDLER, MPI_ERRORS_ARE_FATAL, "");
    object_predefine(&aborting, HANDLE_ERRHANDLER, MPI_ERRORS_ABORT, "");
    object_predefine(&returning, HANDLE_ERRHANDLER, MPI_ERRORS_RETURN, "");
}

void errhandler_use_owner(void *owner)
{
    if (!chosen_owner)
        chosen_owner = object_retain(owner);
}

struct object *errhandler_given(MPI_Errhandler given, enum handle_kind kind, const void *null)
{
    static _Thread_local struct object placeholder;
    struct errhandler *handler =
        given == MPI_ERRHANDLER_NULL ? &errhandler_fatal : handle_find(given, HANDLE_ERRHANDLER);
    placeholder = (struct object){ (void *)null, .references = 1, .errhandler = handler };
    return handler && (!handler->function || handler->owner_kind == kind) ? &placeholder : NULL;
}

static void invoke(const char *call, const struct object *owner, int error)
{
    if (!owner || owner->errhandler->is_fatal)
        message_abort(error, "%s: %s (%s)", call, error_detail(), error_name(error));
    errhandler_function *function = owner->errhandler->function;
    if (function) {
        void *handle =
            abi_values.handle_for_callback(owner->handle, owner->errhandler->object.is_fortran);
        lock_leave();
        function(&handle, &(int){ abi_values.code_for_callback(error) });
        lock_enter();
    }
}

struct object *errhandler_default_owner(void)
{
    struct object *self = handle_find(MPI_COMM_SELF, HANDLE_COMM);
    return self && self->errhandler == &errhandler_fatal ? handle_find(MPI_COMM_WORLD, HANDLE_COMM)
                                                         : self;
}

void errhandler_run(const char *call, struct object *owner, int error)
{
    struct object *chosen = chosen_owner;
    chosen_owner = NULL;
    if (chosen)
        owner = chosen;
    invoke(call, owner ? owner : errhandler_default_owner(), error);
    object_release(chosen);
}

int errhandler_check(const struct errhandler *handler, enum handle_kind owner_kind)
{
    if (!handler->function || handler->owner_kind == owner_kind)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_ERRHANDLER, "the handler was made for another kind of object");
}

int errhandler_create(enum handle_kind owner_kind, void (*function)(void), struct errhandler **out)
{
    if (!function)
        return error_set(MPI_ERR_ARG, "the function is a null pointer");
    *out = object_create(sizeof **out, HANDLE_ERRHANDLER, NULL);
    (*out)->owner_kind = owner_kind;
    (*out)->function = (errhandler_function *)function;
    return MPI_SUCCESS;
}

int errhandler_set(void *owner, struct errhandler *handler)
{
    struct object *object = owner;
    int rc = errhandler_check(handler, object->kind);
    if (rc == MPI_SUCCESS) {
        object_retain(handler);
        object_release(object->errhandler);
        object->errhandler = handler;
    }
    return rc;
}

int errhandler_get(void *owner, struct errhandler **out)
{
    *out = object_retain(((struct object *)owner)->errhandler);
    return MPI_SUCCESS;
}

int errhandler_call(void *owner, int error)
{
    error_describe("error code %d", abi_values.code_for_callback(error));
    invoke("the program called an error handler", owner, error);
    return MPI_SUCCESS;
}
