#include "launcher/os/sha256.h"

#include <sodium.h>

#include "common/text.h"

struct sha256 sha256_of(const void *bytes, size_t length)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    (void)crypto_hash_sha256(digest, bytes, length); /* It cannot fail, and needs no sodium_init. */
    struct sha256 result;
    text_to_hex(digest, sizeof digest, result.text);
    return result;
}
