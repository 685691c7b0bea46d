#include "launcher/head/fence.h"

#include <stdlib.h>

#include "common/alloc.h"

struct part {
    struct buffer journal;
    bool is_in;
};

static struct {
    struct link *links;
    struct part *parts;
    int count, taking_part, entered;
} fence;

void fence_open(struct link *links, int count, int taking_part)
{
    fence.links = links;
    fence.parts = alloc_zeroed((size_t)count, sizeof *fence.parts);
    fence.count = count;
    fence.taking_part = taking_part;
}

void fence_add_data(int host, const char *bytes, size_t length)
{
    buffer_append(&fence.parts[host].journal, bytes, length);
}

bool fence_enter(int host)
{
    if (fence.parts[host].is_in)
        return false;
    fence.parts[host].is_in = true;
    if (++fence.entered < fence.taking_part)
        return true;
    struct buffer all = { 0 };
    for (int h = 0; h < fence.count; h++) {
        struct buffer *journal = &fence.parts[h].journal;
        buffer_append(&all, buffer_bytes(journal), buffer_length(journal));
        buffer_free(journal);
    }
    for (int h = 0; h < fence.count; h++) {
        if (fence.parts[h].is_in)
            channel_send_fence(&fence.links[h].channel, &all);
        fence.parts[h].is_in = false;
    }
    fence.entered = 0;
    buffer_free(&all);
    return true;
}

void fence_close(void)
{
    for (int h = 0; h < fence.count; h++)
        buffer_free(&fence.parts[h].journal);
    free(fence.parts);
}
