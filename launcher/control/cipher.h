/* cipher.h - authenticates and encrypts the channel of an agent that connects back, with libsodium.
 *
 * Each end makes a key pair for the occasion. The agent has the head's public key from its command
 * line. It seals its credentials to that key, and sends them as the connection's hello. Both then
 * derive the session's keys (crypto_kx). The head proves itself by a reply that is derived from
 * those, and each direction goes on as a crypto_secretstream. head/backend/connect_back.h says
 * which credentials the head accepts. */
#pragma once

#include <sodium.h>

#include "common/buffer.h"
#include "common/token.h"

struct key {
    unsigned char bytes[crypto_kx_PUBLICKEYBYTES];
};

struct key_pair {
    struct key public, private;
};

/* What an agent can show, from the strongest to the weakest. One that it lacks is all zeros. */
enum credential {
    CREDENTIAL_KEY,    /* its public key, which it has also announced on stdout */
    CREDENTIAL_SECRET, /* which it has read from stdin */
    CREDENTIAL_TICKET, /* from its command line */
    CREDENTIAL_COUNT
};

struct credentials {
    struct key items[CREDENTIAL_COUNT];
};

struct sealed_credentials {
    unsigned char bytes[sizeof(struct credentials) + crypto_box_SEALBYTES];
};

enum { KEY_TEXT_SIZE = 2 * sizeof(struct key) + 1 };

/* Call this one first. Returns 0 or -EIO. */
int cipher_create_keys(struct key_pair *out);
/* These two return false if a key or the hello is not valid. */
bool cipher_seal_credentials(const struct credentials *credentials, const struct key *head,
                             struct sealed_credentials *out);
bool cipher_open_credentials(const void *sealed, const struct key_pair *head,
                             struct credentials *out);

/* Returns one end of a session and sets the head's reply, or returns NULL if `peer` is not a key.
 */
struct cipher *cipher_create(const struct key_pair *own, const struct key *peer, bool is_head,
                             struct token *reply);
/* Accepts NULL. */
void cipher_destroy(struct cipher *cipher);

/* Like buffer_write and buffer_read, for the plain text. cipher_read returns -EBADMSG for bytes
 * that the other end did not send. */
ssize_t cipher_write(struct cipher *cipher, struct buffer *plain, int fd);
ssize_t cipher_read(struct cipher *cipher, struct buffer *plain, int fd);
/* Whether cipher_write has taken bytes that it has not yet written. */
bool cipher_has_unwritten(const struct cipher *cipher);
