#include "transport/shm/nontemporal.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

#include "transport/shm/ring.h"

/* Each CYCLE bytes begin with two trials of TRIAL bytes, the first with ordinary stores and the
 * second with non-temporal ones. The winner copies the rest. A trial's first lap of the ring is not
 * timed, because the caches are still as the other kind of store left them. */
enum { TRIAL = RING_AREA * 3 / 2, CYCLE = 32 << 20, LINE = 64 };

static void copy_nontemporal(char *into, const char *from, size_t length)
{
    size_t whole = length / LINE * LINE;
    for (size_t line = 0; line < whole; line += LINE)
        _Pragma("GCC unroll 4") for (size_t i = line; i < line + LINE; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(into + i), _mm_loadu_si128((const __m128i *)(from + i)));
    memcpy(into + whole, from + whole, length - whole);
    _mm_sfence(); /* non-temporal stores are not ordered by a later release store */
}

void nontemporal_copy_if_faster(struct nontemporal_tuner *tuner, void *into, const void *from,
                                size_t length)
{
    ASSERT((uintptr_t)into % LINE == 0 && length >= NONTEMPORAL_MIN_LENGTH);
    size_t position = tuner->position, trial = position / TRIAL;
    /* Non-temporal stores make the reader fetch from main memory, so they must be 2.5 times as fast
     * to win. On an EPYC they are up to 2.2 times as fast within a die, where they lose overall,
     * and at least 3.3 times as fast between dies. */
    bool is_nontemporal = trial < 2 ? trial : tuner->best[1] < tuner->best[0] / 5 * 2;
    bool is_timed = trial < 2 && position % TRIAL >= RING_AREA;
    int64_t start = is_timed ? now_ns() : 0;
    if (is_nontemporal)
        copy_nontemporal(into, from, length);
    else
        memcpy(into, from, length);
    if (is_timed) { /* keep the best time, since any one copy may have been interrupted */
        uint32_t taken = (uint32_t)min_size(((size_t)(now_ns() - start) << 16) / length, INT32_MAX);
        if (!tuner->best[trial] || taken < tuner->best[trial])
            tuner->best[trial] = taken;
    }
    if ((tuner->position += length) >= CYCLE)
        *tuner = (struct nontemporal_tuner){ 0 };
}
#else
void nontemporal_copy_if_faster(struct nontemporal_tuner *tuner, void *into, const void *from,
                                size_t length)
{
    memcpy(into, from, length);
}
#endif
