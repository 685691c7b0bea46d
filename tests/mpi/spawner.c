/* spawner.c - takes the steps in its arguments, for the tests of how mpirun runs spawned jobs. It
 * builds with any MPI. "The others" are the last job that it has spawned, or else its parent.
 *
 *     info KEY VALUE     adds to the next spawn's info
 *     spawn N STEPS      spawns this program, with those steps separated by commas
 *     run N COMMAND      spawns a command with no arguments
 *     meet               merges with the others, and checks a sum
 *     wait               waits for a message from them that never comes
 *     leave              disconnects from them
 *     where TEXT         prints the text, its rank and its host
 *     universe           prints MPI_UNIVERSE_SIZE
 *     sh COMMAND         runs a shell's command
 *     exit N, abort N
 *     ignore N, close N  ignores a signal, or closes a descriptor
 *     fork FILE          forks a process that lasts until that file exists
 *     publish NAME, lookup NAME
 *     loop N WORDS       takes the steps in the next so many words N times
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_STEPS = 64 };

static char *program;
static MPI_Comm others;
static MPI_Info info;
static int rank;

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static void report(const char *what, int rc)
{
    char text[MPI_MAX_ERROR_STRING];
    if (rc != MPI_SUCCESS && rank == 0 && MPI_Error_string(rc, text, &(int){ 0 }) == MPI_SUCCESS)
        printf("%s failed: %s\n", what, text);
}

static void spawn(const char *command, int count, const char *steps)
{
    char *copy = strdup(steps), *words[MAX_STEPS + 1] = { 0 };
    for (int i = 0; i < MAX_STEPS; i++)
        words[i] = strtok(i ? NULL : copy, ",");
    for (char **word = words; *word; word++) /* A semicolon separates a grandchild's steps. */
        for (char *at; (at = strchr(*word, ';'));)
            *at = ',';
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    report("spawn", MPI_Comm_spawn(command, words, count, info, 0, MPI_COMM_WORLD, &others,
                                   MPI_ERRCODES_IGNORE));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Info_free(&info);
    MPI_Info_create(&info);
    free(copy);
}

static void meet(void)
{
    MPI_Comm all;
    int size, sum = 1;
    MPI_Intercomm_merge(others, 0, &all);
    MPI_Comm_size(all, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, all);
    if (sum != size)
        MPI_Abort(MPI_COMM_WORLD, 99);
    MPI_Comm_free(&all);
}

static void take_steps(char **steps, char **end);

/* Returns how many values the step has. */
static int take_step(const char *step, char **values)
{
    char text[MPI_MAX_PORT_NAME + MPI_MAX_PROCESSOR_NAME];
    int *universe, found;
    if (strcmp(step, "info") == 0) {
        MPI_Info_set(info, values[0], values[1]);
    } else if (strcmp(step, "spawn") == 0) {
        spawn(program, number(values[0]), values[1]);
    } else if (strcmp(step, "run") == 0) {
        spawn(values[1], number(values[0]), "");
    } else if (strcmp(step, "meet") == 0) {
        meet();
    } else if (strcmp(step, "wait") == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, others, MPI_STATUS_IGNORE);
    } else if (strcmp(step, "leave") == 0) {
        MPI_Comm_disconnect(&others);
    } else if (strcmp(step, "where") == 0) {
        MPI_Get_processor_name(text, &(int){ 0 });
        printf("%s %d on %s\n", values[0], rank, text);
    } else if (strcmp(step, "universe") == 0) {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
        printf("universe %d\n", found ? *universe : 0);
    } else if (strcmp(step, "sh") == 0) {
        if (system(values[0]) != 0)
            exit(98);
    } else if (strcmp(step, "exit") == 0) {
        exit(number(values[0]));
    } else if (strcmp(step, "ignore") == 0) {
        signal(number(values[0]), SIG_IGN);
    } else if (strcmp(step, "close") == 0) {
        close(number(values[0]));
    } else if (strcmp(step, "fork") == 0) {
        if (fork() == 0) {
            while (access(values[0], F_OK) < 0)
                usleep(10000);
            _exit(0);
        }
    } else if (strcmp(step, "abort") == 0) {
        MPI_Abort(MPI_COMM_WORLD, number(values[0]));
    } else if (strcmp(step, "publish") == 0) {
        report(step, MPI_Publish_name(values[0], MPI_INFO_NULL, "a port"));
    } else if (strcmp(step, "lookup") == 0) {
        int rc = MPI_Lookup_name(values[0], MPI_INFO_NULL, text);
        printf("%s is %s\n", values[0], rc == MPI_SUCCESS ? text : "unknown");
    } else {
        for (int i = 1; i < number(values[0]); i++)
            take_steps(values + 2, values + 2 + number(values[1]));
    }
    fflush(stdout);
    return strstr("info spawn run loop", step) ? 2 : !strstr("meet wait leave universe", step);
}

static void take_steps(char **steps, char **end)
{
    while (steps < end)
        steps += 1 + take_step(*steps, steps + 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&others);
    MPI_Info_create(&info);
    program = argv[0];
    take_steps(argv + 1, argv + argc);
    MPI_Info_free(&info);
    MPI_Finalize();
    return 0;
}
