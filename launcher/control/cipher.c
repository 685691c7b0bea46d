#include "launcher/control/cipher.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/wire.h"

/* A stream is its header and then records, each of which is a u32 length and that much ciphertext.
 */
enum {
    STREAM_HEADER = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    OVERHEAD = crypto_secretstream_xchacha20poly1305_ABYTES,
    MAX_PLAIN = 64 << 10,
};

struct cipher {
    crypto_secretstream_xchacha20poly1305_state sending, receiving;
    struct key receive_key;
    bool has_header; /* of the other end's stream */
    struct buffer unwritten, unopened;
};

int cipher_create_keys(struct key_pair *out)
{
    return sodium_init() < 0 || crypto_kx_keypair(out->public.bytes, out->private.bytes) ? -EIO : 0;
}

bool cipher_seal_credentials(const struct credentials *credentials, const struct key *head,
                             struct sealed_credentials *out)
{
    return !crypto_box_seal(out->bytes, (const void *)credentials, sizeof *credentials,
                            head->bytes);
}

bool cipher_open_credentials(const void *sealed, const struct key_pair *head,
                             struct credentials *out)
{
    return !crypto_box_seal_open((void *)out, sealed, sizeof(struct sealed_credentials),
                                 head->public.bytes, head->private.bytes);
}

struct cipher *cipher_create(const struct key_pair *own, const struct key *peer, bool is_head,
                             struct token *reply)
{
    struct key receive, send;
    if ((is_head ? crypto_kx_server_session_keys : crypto_kx_client_session_keys)(
            receive.bytes, send.bytes, own->public.bytes, own->private.bytes, peer->bytes))
        return NULL;
    struct cipher *cipher = alloc_zeroed(1, sizeof *cipher);
    cipher->receive_key = receive;
    /* These fail only for sizes that are out of range. */
    (void)crypto_kdf_derive_from_key(reply->bytes, sizeof reply->bytes, 0, "accepted",
                                     is_head ? send.bytes : receive.bytes);
    (void)crypto_secretstream_xchacha20poly1305_init_push(
        &cipher->sending, (void *)buffer_reserve(&cipher->unwritten, STREAM_HEADER), send.bytes);
    buffer_commit(&cipher->unwritten, STREAM_HEADER);
    return cipher;
}

void cipher_destroy(struct cipher *cipher)
{
    if (!cipher)
        return;
    buffer_free(&cipher->unwritten);
    buffer_free(&cipher->unopened);
    free(cipher);
}

bool cipher_has_unwritten(const struct cipher *cipher)
{
    return buffer_length(&cipher->unwritten);
}

/* It takes a record at a time, so that `plain` still shows how far behind the reader is. */
ssize_t cipher_write(struct cipher *cipher, struct buffer *plain, int fd)
{
    struct buffer *out = &cipher->unwritten;
    size_t length = min_size(buffer_length(plain), MAX_PLAIN);
    if (length && buffer_length(out) <= STREAM_HEADER) {
        wire_put_u32(out, (uint32_t)(length + OVERHEAD));
        (void)crypto_secretstream_xchacha20poly1305_push(
            &cipher->sending, (void *)buffer_reserve(out, length + OVERHEAD), NULL,
            (void *)buffer_bytes(plain), length, NULL, 0, 0);
        buffer_commit(out, length + OVERHEAD);
        buffer_consume(plain, length);
    }
    ssize_t count = buffer_write(out, fd);
    /* The head has thousands of idle channels, so an empty buffer is not kept. */
    if ((count < 0 && count != -EAGAIN) || !buffer_length(out))
        buffer_free(out);
    return count;
}

/* Returns false for a forged record. */
static bool open_records(struct cipher *cipher, struct buffer *plain)
{
    struct buffer *in = &cipher->unopened;
    while (buffer_length(in) >= sizeof(uint32_t)) {
        struct wire_reader record = wire_reader_of(in);
        size_t length = wire_get_u32(&record);
        if (length < OVERHEAD || length > MAX_PLAIN + OVERHEAD)
            return false;
        if (length > record.left)
            break;
        if (crypto_secretstream_xchacha20poly1305_pull(
                &cipher->receiving, (void *)buffer_reserve(plain, length - OVERHEAD), NULL, NULL,
                (const void *)record.next, length, NULL, 0))
            return false;
        buffer_commit(plain, length - OVERHEAD);
        buffer_consume(in, sizeof(uint32_t) + length);
    }
    return true;
}

ssize_t cipher_read(struct cipher *cipher, struct buffer *plain, int fd)
{
    struct buffer *in = &cipher->unopened;
    ssize_t count = buffer_read(in, fd, MAX_PLAIN);
    if (!cipher->has_header && buffer_length(in) >= STREAM_HEADER) {
        if (crypto_secretstream_xchacha20poly1305_init_pull(
                &cipher->receiving, (void *)buffer_bytes(in), cipher->receive_key.bytes))
            return -EBADMSG;
        buffer_consume(in, STREAM_HEADER);
        cipher->has_header = true;
    }
    if (cipher->has_header && !open_records(cipher, plain))
        return -EBADMSG;
    if (!buffer_length(in))
        buffer_free(in);
    return count;
}
