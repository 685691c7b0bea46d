/* connect_back.h - lets an agent connect to the head, where its command has no stdin or stdout.
 *
 * The agent's command line has the head's addresses and port, and two random tokens. The agent
 * (agent/connect.c) proves itself with the first, which is void from then on. The head proves
 * itself by answering with the second. The socket then carries the channel. */
#pragma once

#include "common/list.h"
#include "common/text.h"
#include "common/token.h"

/* One port for any number of agents. It listens only while some agent is expected. */
struct connect_back_server;

/* One agent that may connect. The owner sets the first two fields, and clears the rest. */
struct connect_back {
    struct connect_back_server *server;
    /* Gets the socket, once the tokens have been exchanged. */
    void (*connected)(struct connect_back *connect_back, int fd);

    bool is_expected;
    struct list_node node; /* in the server's list, while it is expected */
    struct token agent_token, head_token;
};

struct connect_back_server *connect_back_server_create(void);
/* No agent may still be expected. */
void connect_back_server_destroy(struct connect_back_server *server);

/* Adds the words that follow AGENT_OPTION. While the agent is still expected, another call gives
 * the same tokens. Returns 0 or -errno. */
int connect_back_expect(struct connect_back *connect_back, struct strings *words);
/* Voids the agent's token, if it is expected. */
void connect_back_cancel(struct connect_back *connect_back);
