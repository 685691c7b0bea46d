#include "mpi/core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/abi_values.h"

#define CLASS(class, meaning) [class] = { #class, meaning }

struct class_text {
    const char *name, *meaning;
};

static const struct class_text classes[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message longer than the receive buffer"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "see the error in each status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid file access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file handle"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output error"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "arguments differ between ranks"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port name"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "cannot attach memory"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside a window"),
    CLASS(MPI_ERR_RMA_SHARED, "cannot share memory"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong window synchronisation"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "cannot start processes"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong kind of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large for its argument"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "ABI mismatch"),
};

#define TOOL_CLASS(class, meaning) [(class) - MPI_T_ERR_CANNOT_INIT] = { #class, meaning }

static const struct class_text tool_classes[] = {
    TOOL_CLASS(MPI_T_ERR_CANNOT_INIT, "cannot start the tool interface"),
    TOOL_CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    TOOL_CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface has not been started"),
    TOOL_CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    TOOL_CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    TOOL_CLASS(MPI_T_ERR_INVALID, "invalid use of the tool interface"),
    TOOL_CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    TOOL_CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    TOOL_CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session"),
    TOOL_CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    TOOL_CLASS(MPI_T_ERR_INVALID_NAME, "invalid name"),
    TOOL_CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no handle left"),
    TOOL_CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no session left"),
    TOOL_CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    TOOL_CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable can never be set"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and written at once"),
};

/* Added codes are above the program's MPI_ERR_LASTCODE, and above the library's own classes. */
#define FIRST_ADDED                                                                                \
    ((abi_values.last_code > MPI_ERR_LASTCODE ? abi_values.last_code : MPI_ERR_LASTCODE) + 1)

/* An error class or code that the program has added. A class is its own `class`. */
struct user_error {
    bool exists;
    int class;
    int codes; /* for a class, how many codes have been added to it */
    char *text;
};

static _Thread_local char detail[ERROR_DETAIL_SIZE];
static struct user_error *added;
static int added_count, added_capacity;

int error_last_class = MPI_ERR_LASTCODE;

void error_describe(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
}

const char *error_detail(void)
{
    return detail;
}

/* Returns NULL unless the code is one of the standard's classes. */
static const struct class_text *find_standard(int code)
{
    size_t tool_index = (size_t)code - MPI_T_ERR_CANNOT_INIT;
    return (size_t)code < COUNT_OF(classes)      ? &classes[code]
           : tool_index < COUNT_OF(tool_classes) ? &tool_classes[tool_index]
                                                 : NULL;
}

static struct user_error *find_added(int code)
{
    bool exists =
        code >= FIRST_ADDED && code - FIRST_ADDED < added_count && added[code - FIRST_ADDED].exists;
    return exists ? &added[code - FIRST_ADDED] : NULL;
}

const char *error_name(int code)
{
    const struct user_error *own = find_added(code);
    if (find_standard(code))
        return find_standard(code)->name;
    return own && own->text ? own->text : "the program's own error";
}

int error_from_callback(int code, const char *callback)
{
    return code ? error_set(code, "the program's %s function failed", callback) : MPI_SUCCESS;
}

int error_no_memory(size_t bytes)
{
    return error_set(MPI_ERR_NO_MEM, "cannot allocate %zu bytes", bytes);
}

int error_class_of(int code, int *class)
{
    const struct user_error *own = find_added(code);
    /* Another MPI's header has classes that never arise here, such as MPI_ERR_REVOKED. */
    int first_unnamed = abi_values.abi_version < 0 ? 0 : abi_values.last_code;
    if (!own && !find_standard(code) && (code < first_unnamed || code > abi_values.last_code))
        return error_set(MPI_ERR_ARG, "%d is not an error code", code);
    *class = own ? own->class : code;
    return MPI_SUCCESS;
}

int error_string(int code, char *text, int *length)
{
    const struct user_error *own = find_added(code);
    size_t room = (size_t)abi_values.max_error_string;
    int rc = error_class_of(code, &(int){ 0 });
    if (find_standard(code))
        *length =
            snprintf(text, room, "%s: %s", find_standard(code)->name, find_standard(code)->meaning);
    else if (rc == MPI_SUCCESS)
        *length = snprintf(text, room, "%s", !own ? "unknown error" : own->text ? own->text : "");
    return rc;
}

static int add(int class)
{
    if (added_count == added_capacity) {
        added_capacity = 2 * added_capacity + 1;
        added = alloc_resize(added, (size_t)added_capacity, sizeof *added);
    }
    added[added_count] = (struct user_error){ .exists = true, .class = class };
    return FIRST_ADDED + added_count++;
}

int error_add_class(int *class)
{
    *class = error_last_class = add(FIRST_ADDED + added_count);
    return MPI_SUCCESS;
}

int error_add_code(int class, int *code)
{
    int found;
    if (error_class_of(class, &found) != MPI_SUCCESS || found != class)
        return error_set(MPI_ERR_ARG, "%d is not an error class", class);
    *code = add(class);
    if (find_added(class))
        find_added(class)->codes++;
    return MPI_SUCCESS;
}

static int not_added(int code, const char *what)
{
    return error_set(MPI_ERR_ARG, "%d is not an error %s that the program added", code, what);
}

int error_add_string(int code, const char *text)
{
    struct user_error *own = find_added(code);
    if (!own)
        return not_added(code, "code");
    free(own->text);
    own->text = alloc_format("%.*s", abi_values.max_error_string - 1, text);
    return MPI_SUCCESS;
}

static int remove_added(int code, bool is_class)
{
    struct user_error *own = find_added(code);
    if (!own || (own->class == code) != is_class)
        return not_added(code, is_class ? "class" : "code");
    if (own->text)
        return error_set(MPI_ERR_ARG, "error %d still has a string", code);
    if (own->codes)
        return error_set(MPI_ERR_ARG, "error class %d still has codes", code);
    own->exists = false;
    if (find_added(own->class))
        find_added(own->class)->codes--;
    while (added_count && !added[added_count - 1].exists)
        added_count--;
    return MPI_SUCCESS;
}

int error_remove_class(int class)
{
    return remove_added(class, true);
}

int error_remove_code(int code)
{
    return remove_added(code, false);
}

int error_remove_string(int code)
{
    struct user_error *own = find_added(code);
    if (!own || !own->text)
        return not_added(code, "string");
    free(own->text);
    own->text = NULL;
    return MPI_SUCCESS;
}
