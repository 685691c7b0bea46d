/* connect_back.h - lets an agent connect back, where its remote command has no stdin or stdout.
 * The agent's command line has the head's addresses and two tokens. It knocks with the first,
 * which is void from then on, and believes only an answer with the second. */
#pragma once

#include "common/list.h"
#include "common/text.h"
#include "common/token.h"

struct connect_back {
    struct list_node node;
    bool is_expected;
    struct token knock, answer;
    void (*connected)(struct connect_back *connect_back, int fd);
};

/* Set `connected` first. Adds the words that follow AGENT_OPTION. Called again, it gives the same
 * tokens. Returns 0 or -errno. */
int connect_back_expect(struct connect_back *connect_back, struct strings *words);
/* Voids the token. The head stops listening once it expects nobody. */
void connect_back_cancel(struct connect_back *connect_back);
