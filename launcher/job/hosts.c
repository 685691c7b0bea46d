#include "launcher/job/hosts.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/netaddr.h"
#include "common/text.h"
#include "launcher/job/locality.h"
#include "launcher/job/program.h"

enum { MAX_NAME = 320 };

/* The remote command may pass a name through a shell, so none of these means anything to one. */
static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                      "0123456789._-@:%+";

/* Whether a name has the form [USER@]IPV6_ADDRESS[%ZONE]. */
static bool is_ipv6(const char *name)
{
    const char *start = strrchr(name, '@') ? strrchr(name, '@') + 1 : name;
    char *address = alloc_format("%.*s", (int)strcspn(start, "%"), start);
    bool valid = netaddr_parse(address, &(struct in6_addr){ 0 });
    free(address);
    return valid;
}

static int check_name(const char *name, struct cause *cause)
{
    size_t good = strspn(name, name_characters);
    if (!*name)
        return cause_set(cause, -EINVAL, "a host name is empty");
    if (*name == '+')
        return cause_set(cause, -EINVAL, "'%.80s' is a relative host; give the host's name", name);
    if (name[good] || *name == '-' || good > MAX_NAME || (strchr(name, ':') && !is_ipv6(name)))
        return cause_set(cause, -EINVAL, "'%.80s' is not a host name", name);
    return 0;
}

/* A key with the port ANY_PORT equals every host of its name. With ANY_DOMAIN, it also equals those
 * whose names end at one of its dots, or go on from its end with a dot. */
enum { ANY_PORT = -1, ANY_DOMAIN = -2 };

static int compare_hosts(const void *first, const void *second)
{
    const struct host *a = first, *b = second;
    size_t same = 0;
    while (a->name[same] && a->name[same] == b->name[same])
        same++;
    /* A dot sorts first, so that a short name is next to its longer forms. */
    int x = a->name[same] == '.' ? 1 : a->name[same], y = b->name[same] == '.' ? 1 : b->name[same];
    if (x != y)
        return a->port == ANY_DOMAIN && (x | y) == 1 ? 0 : x - y;
    return a->port < 0 ? 0 : a->port - b->port;
}

struct host *hosts_find_same(const struct hosts *hosts, const struct host *key)
{
    if (key->is_local)
        return hosts->local;
    struct host **found = tfind(key, &hosts->by_name, compare_hosts);
    return found ? *found : NULL;
}

struct host *hosts_find(const struct hosts *hosts, const char *name)
{
    struct host *host =
        hosts_find_same(hosts, &(struct host){ .name = (char *)name, .port = ANY_PORT });
    return !host && locality_is_this_machine(name) ? hosts->local : host;
}

struct host *hosts_match(const struct hosts *hosts, const char *name)
{
    struct host *host = hosts_find(hosts, name);
    return host
               ? host
               : hosts_find_same(hosts, &(struct host){ .name = (char *)name, .port = ANY_DOMAIN });
}

static void index_host(struct hosts *hosts, struct host *host, const char *name)
{
    host->name = alloc_format("%s", name);
    if (!tsearch(host, &hosts->by_name, compare_hosts))
        message_fatal("out of memory");
}

bool hosts_carry_history(const struct hosts *old, struct hosts *fresh)
{
    bool differ = old->count != fresh->count;
    for (int h = 0; h < fresh->count; h++) {
        struct host *host = fresh->items[h], *known = hosts_find_same(old, host);
        differ |= !known || known->index != h || known->slots != host->slots ||
                  known->max_slots != host->max_slots;
        host->history = known ? known->history : host->history;
    }
    return differ;
}

bool hosts_rename(struct hosts *hosts, struct host *host, const char *name)
{
    const struct host *named = hosts_find_same(hosts, &(struct host){ .name = (char *)name });
    if (named)
        return named == host;
    tdelete(host, &hosts->by_name, compare_hosts);
    free(host->name);
    index_host(hosts, host, name);
    return true;
}

/* Makes room for one more item. The capacity is implicit: the array grows at each power of two. */
static void *grown(void *array, int count, size_t size)
{
    return count & (count - 1) ? array : alloc_resize(array, 2 * (size_t)count + 1, size);
}

static struct host *append(struct hosts *hosts, const struct host *model)
{
    struct host *host = alloc_zeroed(1, sizeof *host);
    *host = *model;
    host->index = hosts->count;
    index_host(hosts, host, model->name);
    hosts->items = grown(hosts->items, hosts->count, sizeof(struct host *));
    hosts->items[hosts->count++] = host;
    if (host->is_local)
        hosts->local = host;
    return host;
}

void hosts_add_entry(struct hosts *hosts, struct host *host, int slots)
{
    hosts->entries = grown(hosts->entries, hosts->entry_count, sizeof *hosts->entries);
    hosts->entries[hosts->entry_count++] = (struct host_entry){ host, slots };
}

/* A sum stops just above MAX_RANKS, so that it cannot overflow. */
static int capped_sum(int a, int b)
{
    return a + b > MAX_RANKS ? MAX_RANKS + 1 : a + b;
}

/* Returns the list's own host, or NULL if the list is full. */
static struct host *find_or_append(struct hosts *hosts, const struct host *named, bool adds_slots,
                                   struct cause *cause)
{
    struct host *host = hosts_find_same(hosts, named);
    if (!host && hosts->count == MAX_HOSTS) {
        cause_set(cause, 0, "there are more than %d hosts", MAX_HOSTS);
        return NULL;
    }
    if (!host)
        return append(hosts, named);
    if (!adds_slots)
        return host;
    /* Once a host is named twice, each entry that states no slots counts as one: abs(UNSTATED). */
    host->slots = capped_sum(abs(host->slots), abs(named->slots));
    host->slots_stated |= named->slots_stated;
    host->max_slots = host->max_slots == UNSTATED || named->max_slots == UNSTATED
                          ? UNSTATED
                          : capped_sum(host->max_slots, named->max_slots);
    return host;
}

int hosts_add(struct hosts *hosts, const struct host_spec *spec, struct cause *cause)
{
    if (check_name(spec->name, cause) < 0)
        return -EINVAL;
    int slots = spec->slots == UNSTATED ? spec->max_slots : spec->slots;
    if (spec->max_slots != UNSTATED && slots > spec->max_slots)
        return cause_set(cause, -EINVAL, "slots (%d) is more than max_slots (%d)", slots,
                         spec->max_slots);
    struct host named = {
        .name = (char *)spec->name,
        .port = spec->port,
        /* If this machine is named with a port, a container's sshd is meant. */
        .is_local = !spec->port && !spec->is_elsewhere && locality_is_this_machine(spec->name),
        .slots = slots == UNSTATED ? spec->bare_slots : slots,
        .slots_stated = slots != UNSTATED,
        .max_slots = spec->max_slots,
    };
    struct host *host = find_or_append(hosts, &named, true, cause);
    if (host)
        hosts_add_entry(hosts, host, abs(slots));
    return host ? 0 : -EINVAL;
}

int hosts_merge(struct hosts *all, struct hosts *part, struct cause *cause)
{
    for (int i = 0; i < part->count; i++) {
        const struct host *host = find_or_append(all, part->items[i], !part->from_file, cause);
        if (!host)
            return -EINVAL;
        part->items[i]->index = host->index;
    }
    for (int i = 0; i < part->entry_count; i++)
        hosts_add_entry(all, all->items[part->entries[i].host->index], part->entries[i].slots);
    return 0;
}

int hosts_parse_word(char *word, struct host_spec *out, struct cause *cause)
{
    *out = (struct host_spec){ word, UNSTATED, UNSTATED, .bare_slots = UNSTATED };
    char *colon = strrchr(word, ':'), *bracket = strchr(word, ']');
    if (*word == '[' && bracket && (!bracket[1] || bracket + 1 == colon)) {
        out->name = word + 1;
        *bracket = '\0';
        colon = bracket + 1 == colon ? colon : NULL;
    } else if (colon != strchr(word, ':')) {
        colon = NULL; /* an IPv6 address */
    }
    if (!colon)
        return 0;
    *colon = '\0';
    if (!text_to_int(colon + 1, 0, MAX_RANKS, &out->slots))
        return cause_set(cause, -EINVAL,
                         "the slots after '%.80s:' must be a number up to %d, not '%.40s'",
                         out->name, MAX_RANKS, colon + 1);
    return 0;
}

int hosts_add_list(struct hosts *hosts, const char *list, struct cause *cause)
{
    struct strings words = { 0 };
    strings_add_words(&words, list, ", \t\r\n");
    int rc = words.count ? 0 : cause_set(cause, -EINVAL, "no host is named");
    for (size_t i = 0; i < words.count && rc == 0; i++) {
        struct host_spec spec;
        rc = hosts_parse_word(words.items[i], &spec, cause);
        spec.bare_slots = 1;
        if (rc == 0)
            rc = hosts_add(hosts, &spec, cause);
    }
    strings_free(&words);
    return rc;
}

static void free_host(void *host)
{
    free(((struct host *)host)->name);
    free(host);
}

void hosts_free(struct hosts *hosts)
{
    tdestroy(hosts->by_name, free_host);
    free(hosts->items);
    free(hosts->entries);
    *hosts = (struct hosts){ 0 };
}
