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
    /* getrandom always fills a request as short as this one. */
    return TEMP_FAILURE_RETRY(getrandom(out->bytes, sizeof out->bytes, 0)) < 0 ? -errno : 0;
}

/* Compares in constant time, so that timing tells a guesser nothing. */
static inline bool token_equal(const struct token *a, const struct token *b)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof a->bytes; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}
