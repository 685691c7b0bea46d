/* keys.c - a PMI-1 client that stands for all the ranks of its host, so that one machine can put a
 * large job's keys through mpirun. It needs no MPI library.
 *
 *     keys COUNT        puts COUNT keys, and after a fence checks those of the next rank
 *     keys COUNT all    also checks one key of every rank, as MPICH does
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With its key, a value is about twice as long as a TCP address of Muster's library. */
enum { VALUE_LENGTH = 280 };

static FILE *answers;

static void require(int condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "keys: %s\n", what);
    exit(1);
}

static int number_in(const char *text)
{
    require(text != NULL, "this needs a count, and a launcher that speaks PMI-1");
    return (int)strtol(text, NULL, 10);
}

__attribute__((format(printf, 2, 3))) static void ask(const char *expected, const char *format, ...)
{
    char answer[2 * VALUE_LENGTH] = "";
    va_list args;
    va_start(args, format);
    require(vdprintf(fileno(answers), format, args) > 0, "cannot write to the launcher");
    va_end(args);
    require(fgets(answer, sizeof answer, answers) && strstr(answer, expected), answer);
}

static const char *value_of(int rank, int key)
{
    static char value[VALUE_LENGTH + 2];
    snprintf(value, sizeof value, "%0*d%010d", VALUE_LENGTH - 10, rank, key);
    return value;
}

static void check(int rank, int key)
{
    ask(value_of(rank, key), "cmd=get key=address-%d-%d\n", rank, key);
}

int main(int argc, char **argv)
{
    int count = number_in(argv[1]);
    int rank = number_in(getenv("PMI_RANK")), size = number_in(getenv("PMI_SIZE"));
    require((answers = fdopen(number_in(getenv("PMI_FD")), "r")) != NULL, "PMI_FD is not open");
    ask("rc=0", "cmd=init pmi_version=1 pmi_subversion=1\n");
    for (int key = 0; key < count; key++)
        ask("rc=0", "cmd=put key=address-%d-%d value=%s\n", rank, key, value_of(rank, key));
    ask("barrier_out", "cmd=barrier_in\n");
    for (int key = 0; key < count; key++)
        check((rank + 1) % size, key);
    for (int other = 0; argc > 2 && other < size; other++)
        check(other, rank % count);
    ask("barrier_out", "cmd=barrier_in\n");
    ask("finalize_ack", "cmd=finalize\n");
    return 0;
}
