#include "transport/fabric/send_window.h"

#include <stdlib.h>

#include "common/alloc.h"

static size_t room_for(size_t length)
{
    return length > SEND_WINDOW_SHORT_PAYLOAD ? TRANSPORT_MAX_FRAME : SEND_WINDOW_SHORT_PAYLOAD;
}

static struct list *spare_for(struct send_window *window, size_t length)
{
    return &window->spare[length > SEND_WINDOW_SHORT_PAYLOAD];
}

/* A spare buffer starts with its list node. */
void *send_window_take(struct send_window *window, size_t *link_in_flight, size_t length)
{
    ASSERT(length <= TRANSPORT_MAX_FRAME);
    size_t room = room_for(length);
    if (*link_in_flight && (*link_in_flight + room > SEND_WINDOW_PER_LINK ||
                            window->in_flight + room > SEND_WINDOW_IN_ALL))
        return NULL;
    *link_in_flight += room;
    window->in_flight += room;
    struct list *spare = spare_for(window, length);
    struct list_node *buffer = spare->last;
    if (!buffer)
        return alloc_resize(NULL, 1, window->overhead + room);
    list_remove(spare, buffer);
    return buffer;
}

void send_window_return(struct send_window *window, size_t *link_in_flight, size_t length,
                        void *buffer)
{
    size_t room = room_for(length);
    ASSERT(*link_in_flight >= room);
    *link_in_flight -= room;
    window->in_flight -= room;
    list_append(spare_for(window, length), buffer);
}

void send_window_free(struct send_window *window)
{
    for (size_t i = 0; i < COUNT_OF(window->spare); i++)
        LIST_EACH (node, &window->spare[i])
            free(node);
}
