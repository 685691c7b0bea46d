/* connect_back.h - lets an agent connect to the head, where its command lacks stdin or stdout.
 *
 * The agent's command line has a ticket, and the head's public key, port and addresses. Anyone who
 * lists processes can read those, so the head asks for more (control/cipher.h):
 *
 *     The command has    The agent (agent/connect.c)
 *     stdin and stdout   announces its key on stdout, gets CHANNEL_PROBE in answer, and stays there
 *     only stdout        announces its key, and connects with that key
 *     only stdin         reads a secret from stdin, and connects with that
 *     neither            connects with the ticket
 *
 * The ticket is accepted only once the command is known to have neither; agent_link.c finds that
 * out. Until then the head hangs up, and the agent tries again for CONNECT_BACK_PATIENCE_MS. All
 * the credentials are void once one has been used. */
#pragma once

#include "common/settings.h"
#include "common/text.h"
#include "launcher/control/cipher.h"

/* One port for any number of agents. It listens only while some agent is expected. */
struct connect_back_server;

/* One agent that may connect. The owner sets the first three fields, and clears the rest. */
struct connect_back {
    struct connect_back_server *server;
    /* Gets the socket and its cipher, once the agent has proved itself. */
    void (*connected)(struct connect_back *connect_back, int fd, struct cipher *cipher);
    bool accepts_ticket;

    bool is_expected;
    /* When someone first showed the ticket and nothing better, and when the agent's key came, in
     * this run of the command. They are by now_ns(), or 0. */
    int64_t refused_at, announced_at;
    struct expected_credential {
        struct key value;
        struct connect_back *owner; /* NULL unless it is in the server's tree */
    } credentials[CREDENTIAL_COUNT];
};

/* Returns the setting that limits the head's ports. */
enum setting connect_back_port_range(void);

struct connect_back_server *connect_back_server_create(void);
/* No agent may still be expected. */
void connect_back_server_destroy(struct connect_back_server *server);

/* Call it for each run of the agent's command. While the agent is still expected, the ticket and
 * the secret stay the same. Returns 0 or -errno. */
int connect_back_expect(struct connect_back *connect_back);
/* Adds the words that follow AGENT_OPTION. A command that starts many agents gets no ticket. */
void connect_back_add_words(const struct connect_back *connect_back, bool with_ticket,
                            struct strings *words);
/* Takes a line of the command's stdout. Returns true if it was an expected agent's key. */
bool connect_back_take_line(struct connect_back *connect_back, const char *line);
/* For a command that has ended: whether its agent seems to have given up because its ticket was
 * refused, and its key did not arrive before that. */
bool connect_back_lacked_stdio(const struct connect_back *connect_back);
/* Voids the agent's credentials, if it is expected. */
void connect_back_cancel(struct connect_back *connect_back);
