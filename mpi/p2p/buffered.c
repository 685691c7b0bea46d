#include "mpi/p2p/buffered.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/progress.h"

struct send_buffer {
    void *memory;
    size_t size;
    size_t used;         /* by the messages' data and overhead; may exceed `size`, see has_room */
    struct list entries; /* oldest first */
};

/* A message, or a flush that ends once the messages before it have. */
struct buffered_entry {
    struct p2p_request req;
    struct send_buffer *buffer;
    struct list_node node;
    bool is_flush;
    char copy[];
};

struct send_buffer *buffered_for_process;

static void end_flushes(struct send_buffer *buffer)
{
    while (buffer->entries.first) {
        struct buffered_entry *entry =
            CONTAINER_OF(buffer->entries.first, struct buffered_entry, node);
        if (!entry->is_flush)
            break;
        list_remove(&buffer->entries, &entry->node);
        request_complete(&entry->req.request);
    }
}

static int end_message(struct request *request)
{
    struct buffered_entry *entry = (struct buffered_entry *)request;
    if (entry->buffer) {
        entry->buffer->used -= data_size(&entry->req.data) + (size_t)abi_values.bsend_overhead;
        list_remove(&entry->buffer->entries, &entry->node);
        end_flushes(entry->buffer);
    }
    return request_deallocate(request);
}

/* Returns NULL without memory. */
static struct buffered_entry *allocate_message(const struct send_args *send)
{
    return malloc(sizeof(struct buffered_entry) + data_size(&send->data));
}

/* Sends from the entry's copy of the data. The entry is freed when the send completes. */
static void send_copy(struct buffered_entry *entry, struct send_buffer *buffer,
                      const struct send_args *send)
{
    static const struct request_kind kind = { .destroy = end_message };
    size_t length = data_size(&send->data);
    *entry = (struct buffered_entry){ .req.request.kind = &kind, .buffer = buffer };
    struct send_args copied = *send;
    copied.data = data_of_bytes(entry->copy, length);
    data_copy(&copied.data, &send->data);
    if (buffer) {
        buffer->used += length + (size_t)abi_values.bsend_overhead;
        list_append(&buffer->entries, &entry->node);
    }
    protocol_send(&entry->req, &copied);
    (void)request_free(&entry->req.request); /* it has no callback to fail */
}

void buffered_send_own(const struct send_args *send)
{
    if (protocol_try_send(send))
        return;
    struct buffered_entry *entry = allocate_message(send);
    if (!entry) {
        (void)error_no_memory(data_size(&send->data));
        message_fatal("%s", error_detail());
    }
    send_copy(entry, NULL, send);
}

static size_t room_in(const struct send_buffer *buffer)
{
    return buffer->size - min_size(buffer->used, buffer->size);
}

/* Only the data must fit, because most short messages leave at once and then have no overhead. One
 * that stays is charged for it, which leaves less for the next. */
static bool has_room(const struct send_buffer *buffer, size_t length)
{
    return buffer->memory == MPI_BUFFER_AUTOMATIC ||
           (length <= room_in(buffer) && (room_in(buffer) || !buffer->used));
}

NOINLINE int buffered_send(struct comm *comm, const struct send_args *send)
{
    struct send_buffer *buffer = comm->buffer;
    if (!buffer)
        buffer =
            comm->session && comm->session->buffer ? comm->session->buffer : buffered_for_process;
    if (!buffer)
        return error_set(MPI_ERR_BUFFER, "no buffer is attached");
    size_t length = data_size(&send->data);
    while (!has_room(buffer, length) && progress_poll(comm->engine))
        continue;
    if (!has_room(buffer, length))
        return error_set(MPI_ERR_BUFFER,
                         "the message has %zu bytes, but the buffer has %zu left; each message "
                         "in it also takes MPI_BSEND_OVERHEAD",
                         length, room_in(buffer));
    /* The memory comes first, since a send that has been tried must not be given up. */
    struct buffered_entry *entry = allocate_message(send);
    if (!entry)
        return error_no_memory(length);
    if (protocol_try_send(send))
        free(entry);
    else
        send_copy(entry, buffer, send);
    return MPI_SUCCESS;
}

int buffered_attach(struct send_buffer **place, void *memory, MPI_Count size)
{
    if (*place)
        return error_set(MPI_ERR_BUFFER, "a buffer is attached already");
    if (!memory && size)
        return error_set(MPI_ERR_BUFFER, "the buffer is a null pointer");
    *place = alloc_zeroed(1, sizeof **place);
    (*place)->memory = memory;
    (*place)->size = memory == MPI_BUFFER_AUTOMATIC ? 0 : (size_t)size;
    return MPI_SUCCESS;
}

int buffered_flush(struct send_buffer **place, struct request **out)
{
    static const struct request_kind kind = { .destroy = request_deallocate };
    struct buffered_entry *entry = request_create(runtime_engine, sizeof *entry, &kind, NULL);
    struct request *request = &entry->req.request;
    entry->is_flush = true;
    request->done = !*place || !(*place)->entries.first;
    if (!request->done)
        list_append(&(*place)->entries, &entry->node);
    if (out) {
        *out = request;
        return MPI_SUCCESS;
    }
    for (struct progress_waiter waiter = { .state.sends = WAIT_ABANDONED_SENDS }; !request->done;)
        progress_wait(runtime_engine, &waiter);
    return request_free(request);
}

void buffered_close(struct send_buffer **place)
{
    struct send_buffer *buffer = *place;
    *place = NULL;
    for (struct progress_waiter waiter = { .state.sends = WAIT_ABANDONED_SENDS };
         buffer && buffer->entries.first;)
        progress_wait(runtime_engine, &waiter);
    free(buffer);
}

int buffered_detach(struct send_buffer **place, void *memory, MPI_Count *size)
{
    *(void **)memory = *place ? (*place)->memory : NULL;
    *size = *place ? (MPI_Count)(*place)->size : 0;
    buffered_close(place);
    return MPI_SUCCESS;
}
