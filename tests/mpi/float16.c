/* The 16-bit floating-point types, against exact arithmetic in doubles. Muster alone has both. */
#include <math.h>

#include "harness.h"

enum { ALL = 1 << 16, SIGN = 0x8000 };

static const struct format {
    MPI_Datatype type;
    int fraction_bits, bias, infinity;
} formats[] = { { MPIX_C_FLOAT16, 10, 15, 0x7c00 }, { MPIX_BFLOAT16, 7, 127, 0x7f80 } };

/* In ascending order. Infinity's entry is the number that would come next, which rounding needs. */
static double magnitudes[SIGN];

static void list_magnitudes(const struct format *f)
{
    for (int bits = 0; bits <= f->infinity; bits++) {
        int exponent = bits >> f->fraction_bits, one = 1 << f->fraction_bits;
        magnitudes[bits] = ldexp(bits % one + (exponent ? one : 0),
                                 (exponent ? exponent : 1) - f->bias - f->fraction_bits);
    }
}

static double value_of(const struct format *f, int bits)
{
    int rest = bits % SIGN;
    double magnitude = rest < f->infinity ? magnitudes[rest] : rest == f->infinity ? INFINITY : NAN;
    return bits & SIGN ? -magnitude : magnitude;
}

/* Whether `bits` is `exact`, rounded to the nearest number with ties to even. */
static bool rounds_to(const struct format *f, double exact, int bits)
{
    int rest = bits % SIGN;
    if (isnan(exact) || rest > f->infinity)
        return isnan(exact) && rest > f->infinity;
    double low = rest ? (magnitudes[rest - 1] + magnitudes[rest]) / 2 : 0;
    double high = rest < f->infinity ? (magnitudes[rest] + magnitudes[rest + 1]) / 2 : INFINITY;
    double magnitude = fabs(exact);
    return !signbit(exact) == !(bits & SIGN) &&
           (rest % 2 ? low < magnitude && magnitude < high : low <= magnitude && magnitude <= high);
}

/* Combines every number with 0, 1, a half, its neighbour, its negative and random numbers. */
static void every_number_is_rounded_correctly(void)
{
    static uint16_t left[ALL], right[ALL], result[ALL];
    const MPI_Op ops[] = { MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN };
    uint64_t state = (uint64_t)number_from("SEED");
    for (const struct format *f = formats; f < formats + COUNT_OF(formats); f++) {
        list_magnitudes(f);
        int one = f->bias << f->fraction_bits, half = one - (1 << f->fraction_bits);
        for (int turn = 0; turn < 8 * COUNT_OF(ops) * number_from("EFFORT"); turn++) {
            int op = turn % COUNT_OF(ops), choice = turn / COUNT_OF(ops);
            for (int i = 0; i < ALL; i++) {
                const int operands[] = { 0, one, half, i + 1, i ^ SIGN };
                left[i] = (uint16_t)i;
                result[i] = right[i] =
                    (uint16_t)(choice < COUNT_OF(operands) ? operands[choice]
                                                           : random_below(&state, ALL));
            }
            MPI_Reduce_local(left, result, ALL, f->type, ops[op]);
            for (int i = 0; i < ALL; i++) {
                double a = value_of(f, left[i]), b = value_of(f, right[i]);
                if (op < 2)
                    CHECK(rounds_to(f, op ? a * b : a + b, result[i]));
                else if (!isnan(a) && !isnan(b))
                    CHECK(value_of(f, result[i]) == ((a > b) == (op == 2) ? a : b));
            }
        }
    }
}

static void ranks_add_them_up(void)
{
    for (const struct format *f = formats; f < formats + COUNT_OF(formats); f++) {
        uint16_t sum = (uint16_t)(f->bias << f->fraction_bits);
        list_magnitudes(f);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, f->type, MPI_SUM, WORLD);
        CHECK(value_of(f, sum) == size);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_number_is_rounded_correctly),
        CASE(ranks_add_them_up),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
