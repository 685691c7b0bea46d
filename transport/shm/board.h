/* board.h - shared memory that one rank writes and any number of others read. Each rank of a host
 * has a board. The transport only provides them, and mpi/coll/post.h has the protocol. All zeros is
 * an empty board, and its pages take memory only once they are used. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "transport/transport.h"

enum { BOARD_POSTS = 64, BOARD_AREA = 512 << 10 };
enum { BOARD_INLINE = 40, BOARD_SHORT = 1024, BOARD_PAYLOAD = 16 << 10 }; /* payloads' lengths */

struct board_post {
    alignas(64) _Atomic uint64_t key; /* 0 while there is none; a post is one cache line */
    uint64_t length;
    _Atomic uint32_t signature, part; /* the latter is the latest that is in the area */
    char payload[BOARD_INLINE];
};

struct board {
    struct board_post posts[BOARD_POSTS];
    char short_payloads[BOARD_POSTS][BOARD_SHORT];
    char payloads[8][BOARD_PAYLOAD]; /* every eighth post shares one, to take few pages */
    char area[BOARD_AREA];           /* for one post that is longer still */
    _Atomic uint32_t acknowledged[]; /* by index: how many of that writer's posts were read */
};

/* One process's view of its host's boards, which lie end to end. */
struct boards {
    char *memory;
    uint32_t count, own_index;
    /* The rest is the user's, and starts as zeros. */
    uint64_t held, counted; /* a bit for each post that may still be read */
    uint32_t readers;       /* of all counted posts so far */
    unsigned buffers;       /* a bit for each of `payloads` that is taken, and one for the area */
};

static inline size_t board_size(uint32_t count)
{
    return round_up(sizeof(struct board) + count * sizeof(uint32_t), 4096);
}

static inline struct board *board_at(const struct boards *boards, uint32_t index)
{
    return (struct board *)(boards->memory + index * board_size(boards->count));
}
