#include "launcher/job/locality.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/netaddr.h"
#include "common/text.h"
#include "launcher/job/textfile.h"

static bool is_own_address(const struct in6_addr *address)
{
    static struct netaddr_interface *interfaces;
    static int count;
    if (netaddr_is_loopback(address))
        return true;
    if (count == 0)
        count = netaddr_list(&interfaces); /* on failure it is negative, and nothing matches */
    for (int i = 0; i < count; i++)
        if (IN6_ARE_ADDR_EQUAL(address, &interfaces[i].address))
            return true;
    return false;
}

static int add_own_names(void *names, char *line, struct cause *cause)
{
    struct in6_addr address;
    line[strcspn(line, "#")] = '\0';
    if (netaddr_parse(strsep(&line, " \t"), &address) && line && is_own_address(&address))
        strings_add_words(names, line, " \t");
    return 0;
}

static const struct strings *own_names(void)
{
    static struct strings names;
    if (names.count)
        return &names;
    strings_add(&names, "localhost");
    char own[HOST_NAME_MAX + 1];
    if (gethostname(own, sizeof own) == 0)
        strings_add(&names, own);
    struct cause unused; /* without the file, the host name is enough */
    (void)textfile_read("/etc/hosts", "file", add_own_names, &names, &unused);
    return &names;
}

bool locality_is_this_machine(const char *name)
{
    struct in6_addr address;
    if (strcmp(name, "localhost") == 0)
        return true;
    if (netaddr_parse(name, &address))
        return is_own_address(&address);
    const struct strings *names = own_names();
    size_t length = strlen(name);
    for (size_t i = 0; i < names->count; i++) {
        const char *own = names->items[i];
        if (strncasecmp(name, own, length) == 0 && (!own[length] || own[length] == '.'))
            return true;
    }
    return false;
}
