#include "mpi/start/session.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "mpi/core/hints.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/p2p/buffered.h"
#include "mpi/start/lifecycle.h"

static const char *const set_names[] = { "mpi://WORLD", "mpi://SELF" };

static int level_asked_for(const struct info *hints, int *out)
{
    static const int levels[] = { MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, MPI_THREAD_FUNNELED,
                                  MPI_THREAD_SINGLE };
    const char *asked = info_value(hints, "thread_level");
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        *out = levels[i];
        if (!asked || strcmp(asked, inquiry_thread_name(*out)) == 0)
            return MPI_SUCCESS;
    }
    return error_set(MPI_ERR_INFO_VALUE, "'%s' is not a thread level", asked);
}

static int open_session(MPI_Info hints_handle, struct errhandler *handler, MPI_Session *out)
{
    const struct info *hints = handle_find(hints_handle, HANDLE_INFO);
    if (!hints && hints_handle != MPI_INFO_NULL)
        return object_invalid_handle(hints_handle, HANDLE_INFO, "info");
    int level, rc;
    if ((rc = level_asked_for(hints, &level)) || (rc = lifecycle_open_session(level)))
        return rc;
    struct session *session = object_create(sizeof *session, HANDLE_SESSION, NULL);
    session->object.errhandler = object_retain(handler);
    hints_record(session, "thread_level", inquiry_thread_name(level));
    *out = object_publish(session);
    return MPI_SUCCESS;
}

int session_init(MPI_Info hints, MPI_Errhandler handler_handle, MPI_Session *out)
{
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    if (pthread_mutex_lock(&starting) != 0)
        return error_set(MPI_ERR_INTERN, "cannot take a lock");
    lock_enter();
    struct errhandler *handler = handler_handle == MPI_ERRHANDLER_NULL
                                     ? &errhandler_fatal
                                     : handle_find(handler_handle, HANDLE_ERRHANDLER);
    int rc = handler ? errhandler_check(handler, HANDLE_SESSION)
                     : object_invalid_handle(handler_handle, HANDLE_ERRHANDLER, "errhandler");
    if (rc == MPI_SUCCESS)
        rc = open_session(hints, handler, out);
    (void)pthread_mutex_unlock(&starting); /* cannot fail for its holder */
    return rc;                             /* the entry point leaves the library's lock */
}

int session_finalize(struct session *session)
{
    buffered_close(&session->buffer);
    object_withdraw(session);
    lifecycle_close_session();
    return MPI_SUCCESS;
}

int session_count_psets(int *count)
{
    *count = COUNT_OF(set_names);
    return MPI_SUCCESS;
}

int session_name_pset(int index, int *length, char *name)
{
    if (index < 0 || (size_t)index >= COUNT_OF(set_names))
        return error_set(MPI_ERR_ARG, "there is no process set number %d", index);
    if (*length > 0 && !name)
        return error_set(MPI_ERR_ARG, "pset_name is a null pointer");
    info_copy_text(set_names[index], length, name);
    return MPI_SUCCESS;
}

static int find_set(const char *name, int *first, int *size)
{
    bool is_world = strcasecmp(name, set_names[0]) == 0;
    if (!is_world && strcasecmp(name, set_names[1]) != 0)
        return error_set(MPI_ERR_ARG, "there is no process set '%s'", name);
    *first = is_world ? 0 : runtime_procs->self;
    *size = is_world ? runtime_procs->world_size : 1;
    return MPI_SUCCESS;
}

int session_describe_pset(const char *name, struct info **out)
{
    int first, size, rc = find_set(name, &first, &size);
    if (rc == MPI_SUCCESS)
        info_put(*out = info_new(), "mpi_size", "%d", size);
    return rc;
}

int session_group(struct session *session, const char *name, struct group **out)
{
    int first, size, rc = find_set(name, &first, &size);
    if (rc != MPI_SUCCESS)
        return rc;
    struct group *group = group_begin(runtime_engine, size, session);
    for (int i = 0; i < size; i++)
        group_add(group, first + i);
    return group_finish(group, out);
}
