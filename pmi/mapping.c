#include "pmi/mapping.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "common/buffer.h"
#include "common/text.h"

static int run_length(const int *host_of, int start, int size)
{
    int end = start;
    while (end < size && host_of[end] == host_of[start])
        end++;
    return end - start;
}

static bool repeats(const int *host_of, int period, int size)
{
    for (int rank = period; rank < size; rank++)
        if (host_of[rank] != host_of[rank - period])
            return false;
    return true;
}

/* Each block covers as many consecutive hosts as have equally long runs of ranks. */
static char *encode(const int *host_of, int size, bool in_full)
{
    ASSERT(size > 0);
    struct buffer text = { 0 };
    buffer_printf(&text, "(vector");
    int rank = 0;
    do {
        int first = host_of[rank], each = run_length(host_of, rank, size), hosts = 0;
        while (rank < size && host_of[rank] == first + hosts &&
               run_length(host_of, rank, size) == each) {
            rank += each;
            hosts++;
        }
        buffer_printf(&text, ",(%d,%d,%d)", first, hosts, each);
    } while (in_full ? rank < size : !repeats(host_of, rank, size));
    buffer_printf(&text, ")");
    return text.memory;
}

char *mapping_encode(const int *host_of, int size)
{
    return encode(host_of, size, false);
}

char *mapping_encode_in_full(const int *host_of, int size)
{
    return encode(host_of, size, true);
}

/* Reads a number and the character that must follow it. */
static bool take_number(const char **text, char follower, long least, long *out)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *out = strtol(*text, &end, 10);
    *text = end + 1;
    return *end == follower && *out >= least && *out <= INT_MAX / 2;
}

int mapping_decode(const char *text, int size, int *host_of)
{
    if (!text_starts_with(text, "(vector,("))
        return -EPROTO;
    int placed = 0;
    for (text += sizeof "(vector" - 1; text_starts_with(text, ",(");) {
        long first, hosts, each;
        text += 2;
        if (!take_number(&text, ',', 0, &first) || !take_number(&text, ',', 1, &hosts) ||
            !take_number(&text, ')', 1, &each))
            return -EPROTO;
        for (long i = 0; i < hosts * each && placed < size; i++)
            host_of[placed++] = (int)(first + i / each);
    }
    if (*text != ')')
        return -EPROTO;
    for (int rank = placed; rank < size; rank++)
        host_of[rank] = host_of[rank - placed];
    return 0;
}
