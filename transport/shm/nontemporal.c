#include "transport/shm/nontemporal.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

#include "transport/shm/ring.h"

/* A cycle starts with a trial of each way, of which the first lap of the ring only undoes the
 * other. */
enum { TRIAL = RING_AREA * 3 / 2, CYCLE = 32 << 20, LINE = 64 };

static void copy_past_cache(char *into, const char *from, size_t length)
{
    size_t whole = length / LINE * LINE;
    for (size_t line = 0; line < whole; line += LINE)
        _Pragma("GCC unroll 4") for (size_t i = line; i < line + LINE; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(into + i), _mm_loadu_si128((const __m128i *)(from + i)));
    memcpy(into + whole, from + whole, length - whole);
    _mm_sfence();
}

void nontemporal_copy_if_faster(struct nontemporal_tuner *tuner, void *into, const void *from,
                                size_t length)
{
    size_t position = tuner->position, trial = position / TRIAL;
    /* The reader then has to fetch from memory, so bypassing must be far faster. On an EPYC it
     * is up to 2.2 times as fast within a die, where it loses overall, and from 3.3 between dies.
     */
    bool bypasses = trial < 2 ? trial : tuner->best[1] < tuner->best[0] / 5 * 2;
    bool is_timed = trial < 2 && position % TRIAL >= RING_AREA;
    int64_t start = is_timed ? now_ns() : 0;
    if (bypasses)
        copy_past_cache(into, from, length);
    else
        memcpy(into, from, length);
    if (is_timed) { /* the least, since any one copy may have been interrupted */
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
