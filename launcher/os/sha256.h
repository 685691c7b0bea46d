/* sha256.h - the digest by which a host checks what mpirun has copied to it (FIPS 180-4).
 * It is SHA-256 because a host's own tools can check that before any of Muster runs there. */
#pragma once

#include <stddef.h>

/* As sha256sum prints it. */
struct sha256 {
    char text[65];
};

struct sha256 sha256_of(const void *bytes, size_t length);
