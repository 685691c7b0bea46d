/* Built with other MPIs, to spawn and connect under our mpirun. A child runs the case of its
 * parent. */
#include <limits.h>
#include <unistd.h>

#include "harness.h"

static char program[PATH_MAX];
static MPI_Comm parent;

static MPI_Comm spawn(const char *argument, int count, MPI_Info info, MPI_Comm comm)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){ (char *)current_case, (char *)argument, NULL }, count, info,
                   0, comm, &children, MPI_ERRCODES_IGNORE);
    return children;
}

/* Every rank of both sides sends to every other, and then they part. Returns how many there are. */
static int meet(MPI_Comm other, bool is_second)
{
    MPI_Comm all;
    int own, count;
    MPI_Intercomm_merge(other, is_second, &all);
    MPI_Comm_rank(all, &own);
    MPI_Comm_size(all, &count);
    int *numbers = allocate(2 * (size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        numbers[i] = 100 * own + i;
    MPI_Alltoall(numbers, 1, MPI_INT, numbers + count, 1, MPI_INT, all);
    for (int i = 0; i < count; i++)
        CHECK(numbers[count + i] == 100 * i + own);
    free(numbers);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    return count;
}

static void merge(const char *argument)
{
    if (argument)
        meet(parent, true);
    else
        CHECK(meet(spawn("child", 3, MPI_INFO_NULL, WORLD), false) == size + 3);
}

/* The children say where they run. The variable CHILD_HOST may name a host for the second program.
 */
static void multiple(const char *argument)
{
    if (argument) {
        char host[MPI_MAX_PROCESSOR_NAME], folder[PATH_MAX];
        int *number, has_number;
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &has_number);
        CHECK(has_number && gethostname(host, sizeof host) == 0 && getcwd(folder, sizeof folder));
        printf("child %d of %d, program %d, \"%s\", on %s in %s\n", rank, size, *number, argument,
               host, folder);
        meet(parent, true);
        return;
    }
    MPI_Comm children;
    MPI_Info infos[] = { MPI_INFO_NULL, MPI_INFO_NULL };
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/usr");
    if (getenv("CHILD_HOST"))
        MPI_Info_set(infos[1], "host", getenv("CHILD_HOST"));
    char **arguments[] = { (char *[]){ "multiple", "a b", NULL },
                           (char *[]){ "multiple", "$c", NULL } };
    MPI_Comm_spawn_multiple(2, (char *[]){ program, program }, arguments, (int[]){ 1, 2 }, infos,
                            size - 1, WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&infos[1]);
    CHECK(meet(children, false) == size + 3);
}

static void nested(const char *argument)
{
    if (!argument || strcmp(argument, "child") == 0)
        CHECK(meet(spawn(argument ? "grandchild" : "child", 2, MPI_INFO_NULL, WORLD), false) ==
              size + 2);
    if (argument)
        meet(parent, true);
}

static void repeated(const char *argument)
{
    if (argument)
        meet(parent, true);
    for (int i = 0; !argument && i < 10 * number_from("EFFORT"); i++)
        CHECK(meet(spawn("child", 1, MPI_INFO_NULL, WORLD), false) == size + 1);
}

/* Two children, which their parent does not introduce, find each other by a published name. */
static void siblings(const char *argument)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (!argument) {
        MPI_Comm server = spawn("server", 2, MPI_INFO_NULL, WORLD);
        MPI_Barrier(server);
        meet(spawn("client", 1, MPI_INFO_NULL, WORLD), false);
        meet(server, false);
        return;
    }
    bool is_server = strcmp(argument, "server") == 0;
    if (is_server && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("service", MPI_INFO_NULL, port);
    }
    if (is_server) {
        MPI_Barrier(parent);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
    } else {
        MPI_Lookup_name("service", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other);
    }
    CHECK(meet(other, !is_server) == 3);
    if (is_server && rank == 0) {
        MPI_Unpublish_name("service", MPI_INFO_NULL, port);
        MPI_Close_port(port);
    }
    meet(parent, true);
}

static void child_aborts(const char *argument)
{
    if (argument)
        MPI_Abort(WORLD, 7);
    MPI_Barrier(spawn("child", 1, MPI_INFO_NULL, WORLD));
}

static void missing(const char *argument)
{
    MPI_Comm children;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_spawn("/no/program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &children,
                         MPI_ERRCODES_IGNORE) != MPI_SUCCESS);
}

/* The port is of the form that Open MPI gives, and no job here has it. */
static void foreign_port(const char *argument)
{
    MPI_Comm other;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_connect("32769.0:12345", MPI_INFO_NULL, 0, WORLD, &other) != MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *argument); /* The argument is NULL in the first job. */
    } cases[] = { CASE(merge),    CASE(multiple),     CASE(nested),  CASE(repeated),
                  CASE(siblings), CASE(child_aborts), CASE(missing), CASE(foreign_port) };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_get_parent(&parent);
    int chosen = 0;
    while (argc > 1 && chosen < COUNT_OF(cases) && strcmp(argv[1], cases[chosen].name) != 0)
        chosen++;
    CHECK(argc > 1 && chosen < COUNT_OF(cases) && realpath(argv[0], program));
    CHECK((parent != MPI_COMM_NULL) == (argc > 2));
    current_case = argv[1];
    cases[chosen].run(argv[2]);
    MPI_Finalize();
    if (rank == 0 && argc == 2)
        printf("%s passed on %d ranks\n", current_case, size);
    return 0;
}
