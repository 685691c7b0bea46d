#include "mpi/dynamic/port_name.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

enum { SECRET_SIZE = offsetof(struct tcp_address, port), FIXED_WORDS = 4 };

void port_name_format(const struct tcp_address *address, uint64_t host_key,
                      char out[PORT_NAME_SIZE])
{
    char secret[2 * SECRET_SIZE + 1], key[2 * sizeof host_key + 1], ip[INET6_ADDRSTRLEN];
    text_to_hex(address, SECRET_SIZE, secret);
    text_to_hex(&host_key, sizeof host_key, key);
    size_t used = (size_t)sprintf(out, "muster/%s/%s/%d", secret, key, address->port);
    for (int i = 0; i < address->count; i++) {
        netaddr_format(&address->ips[i], ip);
        if (used + 1 + strlen(ip) + (i + 1 < address->count ? sizeof ip : 0) < PORT_NAME_SIZE)
            used += (size_t)sprintf(out + used, "/%s", ip);
    }
}

bool port_name_parse(const char *name, struct tcp_address *address, uint64_t *host_key)
{
    struct strings words = { 0 };
    strings_add_words(&words, strnlen(name, PORT_NAME_SIZE) < PORT_NAME_SIZE ? name : "", "/");
    int port = 0;
    bool is_valid = words.count > FIXED_WORDS && words.count <= FIXED_WORDS + TCP_ADDRESS_MAX_IPS &&
                    strcmp(words.items[0], "muster") == 0 &&
                    text_from_hex(words.items[1], address, SECRET_SIZE) == SECRET_SIZE &&
                    text_from_hex(words.items[2], host_key, sizeof *host_key) == sizeof *host_key &&
                    text_to_int(words.items[3], 1, UINT16_MAX, &port);
    address->port = (uint16_t)port;
    address->count = 0;
    for (size_t i = FIXED_WORDS; is_valid && i < words.count; i++)
        is_valid = netaddr_parse(words.items[i], &address->ips[address->count++]);
    strings_free(&words);
    return is_valid;
}
