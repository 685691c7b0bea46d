/* port_name.c - parses the name of a port. The input is that name. */
#include "mpi/dynamic/port_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    char *text = fuzz_copy_text((struct wire_reader){ data, size, false }), name[PORT_NAME_SIZE];
    struct tcp_address first, again;
    uint64_t first_key, key_again;
    if (port_name_parse(text, &first, &first_key)) {
        assert(first.count >= 1 && first.count <= TCP_ADDRESS_MAX_IPS && first.port);
        port_name_format(&first, first_key, name);
        for (const char *c = name; *c; c++)
            assert(isgraph((unsigned char)*c));
        assert(port_name_parse(name, &again, &key_again) && key_again == first_key);
        assert(memcmp(&first, &again, offsetof(struct tcp_address, count)) == 0);
        assert(IN6_ARE_ADDR_EQUAL(&first.ips[first.count - 1], &again.ips[again.count - 1]));
    }
    free(text);
    return 0;
}
