#include "launcher/head/backend/pending_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"

enum { MAX_NAMED = 4, REPEAT_SECONDS = 10 };

struct pending_hosts {
    const struct agent_link *links;
    int count;
    struct backend *backend;
    ev_timer timer;
    int seconds;     /* since the start */
    int reported_at; /* in those seconds; 0 if there has been no report */
};

/* Returns NULL if the job is not waiting for that link. */
static const char *reason_of(const struct agent_link *link)
{
    if (link->state != AGENT_LINK_STARTING || link->released)
        return NULL;
    return link->retry_reason ? link->retry_reason : "no answer yet";
}

static void list_with_reason(const struct agent_link *links, int count, const char *reason,
                             struct buffer *out)
{
    int found = 0;
    for (int h = 0; h < count; h++)
        if (reason_of(&links[h]) && strcmp(reason_of(&links[h]), reason) == 0 &&
            ++found <= MAX_NAMED)
            buffer_printf(out, "%s%s",
                          found > 1            ? ", "
                          : buffer_length(out) ? "; "
                                               : "",
                          links[h].host->name);
    if (found > MAX_NAMED)
        buffer_printf(out, " and %d more", found - MAX_NAMED);
    buffer_printf(out, " (%s)", reason);
}

/* Hosts with the same reason are listed together, where the first of them comes. */
char *pending_hosts_list(const struct agent_link *links, int count)
{
    struct buffer list = { 0 };
    for (int h = 0; h < count; h++) {
        char *note = reason_of(&links[h]) ? alloc_format(" (%s)", reason_of(&links[h])) : NULL;
        if (note && !strstr(buffer_bytes(&list), note))
            list_with_reason(links, count, reason_of(&links[h]), &list);
        free(note);
    }
    char *text = alloc_format("%s", buffer_bytes(&list));
    buffer_free(&list);
    return text;
}

/* A host that refuses is reported at once, but one that is merely slow only after a while. */
static void on_second(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pending_hosts *pending = CONTAINER_OF(timer, struct pending_hosts, timer);
    bool is_starting = false, was_refused = false;
    for (int h = 0; h < pending->count; h++) {
        is_starting |= reason_of(&pending->links[h]) != NULL;
        was_refused |= reason_of(&pending->links[h]) && pending->links[h].retry_reason;
    }
    long left = setting_number(SETTING_LAUNCH_TIMEOUT) - ++pending->seconds;
    if (!is_starting || left <= 0) {
        ev_timer_stop(loop, timer);
    } else if (pending->seconds - pending->reported_at >= REPEAT_SECONDS ||
               (was_refused && !pending->reported_at)) {
        pending->reported_at = pending->seconds;
        char *list = pending_hosts_list(pending->links, pending->count);
        backend_notify(pending->backend, BACKEND_PROGRESS, "waiting up to %ld s more for %s", left,
                       list);
        free(list);
    }
}

struct pending_hosts *pending_hosts_create(const struct agent_link *links, int count,
                                           struct backend *backend)
{
    struct pending_hosts *pending = alloc_zeroed(1, sizeof *pending);
    *pending = (struct pending_hosts){ .links = links, .count = count, .backend = backend };
    ev_timer_init(&pending->timer, on_second, 1, 1);
    ev_timer_start(EV_DEFAULT, &pending->timer);
    return pending;
}

void pending_hosts_destroy(struct pending_hosts *pending)
{
    if (pending)
        ev_timer_stop(EV_DEFAULT, &pending->timer);
    free(pending);
}
