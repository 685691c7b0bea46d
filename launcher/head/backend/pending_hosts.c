#include "launcher/head/backend/pending_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/heartbeat_monitor.h"

enum { MAX_NAMED = 4, REPEAT_SECONDS = 10 };

static struct {
    const struct agent_link *links;
    int count, seconds, spoke_at;
    ev_timer timer;
} late;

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

/* A start that is merely slow is worth a line only after a while. */
static void on_second(struct ev_loop *loop, ev_timer *timer, int events)
{
    bool is_starting = false, was_refused = false;
    for (int h = 0; h < late.count; h++) {
        is_starting |= reason_of(&late.links[h]) != NULL;
        was_refused |= reason_of(&late.links[h]) && late.links[h].retry_reason;
    }
    long left = setting_number(SETTING_LAUNCH_TIMEOUT) - ++late.seconds;
    if (!is_starting || left <= 0) {
        ev_timer_stop(loop, timer);
    } else if (late.seconds - late.spoke_at >= REPEAT_SECONDS || (was_refused && !late.spoke_at)) {
        late.spoke_at = late.seconds;
        char *list = pending_hosts_list(late.links, late.count);
        heartbeat_monitor_message("waiting up to %ld s more for %s", left, list);
        free(list);
    }
}

void pending_hosts_watch(const struct agent_link *links, int count)
{
    late.links = links;
    late.count = count;
    ev_timer_init(&late.timer, on_second, 1, 1);
    ev_timer_start(EV_DEFAULT, &late.timer);
}
