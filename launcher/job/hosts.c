#include "launcher/job/hosts.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/text.h"
#include "launcher/launch.h"

enum { MAX_NAME = 320 };

/* Nothing in a name can mean anything to a shell that an rsh agent passes it through. */
static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                      "0123456789._-@:%+";

static int check_name(const char *name, struct cause *cause)
{
    size_t good = strspn(name, name_characters);
    if (!*name)
        return cause_set(cause, -EINVAL, "a host name is empty");
    if (name[good] || *name == '-' || good > MAX_NAME)
        return cause_set(cause, -EINVAL, "'%.80s' is not a host name", name);
    return 0;
}

/* No resolver is asked: that could block, and a name need not be one that it knows. */
static bool is_this_machine(struct hosts *hosts, const char *name)
{
    struct in6_addr address;
    if (!netaddr_parse(name, &address)) {
        char own[HOST_NAME_MAX + 1] = "";
        if (strcasecmp(name, "localhost") == 0)
            return true;
        if (gethostname(own, sizeof own) < 0)
            return false;
        size_t length = strlen(name);
        return strncasecmp(name, own, length) == 0 && (!own[length] || own[length] == '.');
    }
    if (!hosts->interface_count)
        hosts->interface_count = netaddr_list(&hosts->interfaces);
    for (int i = 0; i < hosts->interface_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&address, &hosts->interfaces[i].address))
            return true;
    return netaddr_is_loopback(&address);
}

static int compare_hosts(const void *first, const void *second)
{
    const struct host *a = first, *b = second;
    return a->port != b->port ? a->port - b->port : strcmp(a->name, b->name);
}

static struct host *find(const struct hosts *hosts, const struct mention *mention, bool is_local)
{
    if (is_local)
        return hosts->local;
    struct host key = { .name = (char *)mention->name, .port = mention->port };
    struct host **found = tfind(&key, &hosts->by_name, compare_hosts);
    return found ? *found : NULL;
}

static void append(struct hosts *hosts, struct host filled)
{
    struct host *host = alloc_zeroed(1, sizeof *host);
    *host = filled;
    if (!tsearch(host, &hosts->by_name, compare_hosts))
        message_fatal("out of memory");
    if ((hosts->count & (hosts->count - 1)) == 0)
        hosts->items = alloc_resize(hosts->items, 2 * (size_t)hosts->count + 1, sizeof(void *));
    hosts->items[hosts->count++] = host;
    if (host->is_local)
        hosts->local = host;
}

static int capped_sum(int a, int b)
{
    return a + b > MAX_RANKS ? MAX_RANKS + 1 : a + b;
}

int hosts_add(struct hosts *hosts, const struct mention *mention, struct cause *cause)
{
    if (check_name(mention->name, cause) < 0)
        return -EINVAL;
    int slots = mention->slots == UNSTATED ? mention->max_slots : mention->slots;
    if (mention->max_slots != UNSTATED && slots > mention->max_slots)
        return cause_set(cause, -EINVAL, "slots (%d) is more than max_slots (%d)", slots,
                         mention->max_slots);
    /* With a port of its own, an address of this machine leads to some container. */
    bool is_local = !mention->port && is_this_machine(hosts, mention->name);
    struct host *host = find(hosts, mention, is_local);
    if (host) {
        host->slots = capped_sum(abs(host->slots), abs(slots)); /* unstated now counts as 1 */
        host->slots_stated |= slots != UNSTATED;
        host->max_slots = host->max_slots == UNSTATED || mention->max_slots == UNSTATED
                              ? UNSTATED
                              : capped_sum(host->max_slots, mention->max_slots);
        return 0;
    }
    if (hosts->count == MAX_HOSTS)
        return cause_set(cause, -EINVAL, "there are more than %d hosts", MAX_HOSTS);
    append(hosts, (struct host){ .name = alloc_format("%s", mention->name),
                                 .port = mention->port,
                                 .is_local = is_local,
                                 .slots = slots == UNSTATED ? mention->bare_slots : slots,
                                 .slots_stated = slots != UNSTATED,
                                 .max_slots = mention->max_slots });
    return 0;
}

int hosts_parse_word(char *word, struct mention *out, struct cause *cause)
{
    *out = (struct mention){ word, UNSTATED, UNSTATED, 0, UNSTATED };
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
        struct mention mention;
        rc = hosts_parse_word(words.items[i], &mention, cause);
        mention.bare_slots = 1;
        if (rc == 0)
            rc = hosts_add(hosts, &mention, cause);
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
    free(hosts->interfaces);
    *hosts = (struct hosts){ 0 };
}
