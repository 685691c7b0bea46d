/* token.h - unguessable values by which a process proves that it belongs to a job. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/random.h>
#include <unistd.h>

struct token {
    unsigned char bytes[16];
};

/* Returns 0 or -errno. */
static inline int token_create(struct token *out)
{
    /* A request this short is never cut off. */
    return TEMP_FAILURE_RETRY(getrandom(out->bytes, sizeof out->bytes, 0)) < 0 ? -errno : 0;
}

/* Takes the same time wherever the two differ. */
static inline bool token_equal(const struct token *a, const struct token *b)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof a->bytes; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}
