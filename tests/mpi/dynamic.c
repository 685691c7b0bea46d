/* dynamic.c - jobs that meet through ports, sockets and spawns.
 *
 *     dynamic CASE server|client|third    one of several jobs; the file "port" has the port's name
 *     dynamic CASE                        one job, which may spawn this program with the same case
 *
 * HOSTS says how many hosts the jobs have in all. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "harness.h"
#include "processes.h"

static char *program, port[MPI_MAX_PORT_NAME];
static const char *role = "";
static bool is_first; /* the server or the parent */
static MPI_Comm parent;

static int rank_in(MPI_Comm comm)
{
    int number;
    MPI_Comm_rank(comm, &number);
    return number;
}

static int size_of(MPI_Comm comm)
{
    int number;
    MPI_Comm_size(comm, &number);
    return number;
}

static void touch(const char *path)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fclose(file) == 0);
}

static void share_port(void)
{
    if (rank != 0 || *port)
        return;
    if (is_first) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(strlen(port) < 256 && !strchr(port, ' '));
        FILE *file = fopen("port.new", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0 &&
              rename("port.new", "port") == 0);
    } else {
        AWAIT(file_exists("port"));
        FILE *file = fopen("port", "r");
        CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
    }
}

static MPI_Comm spawn(int count, MPI_Comm from)
{
    MPI_Comm inter;
    MPI_Comm_spawn(program, (char *[]){ (char *)current_case, NULL }, count, MPI_INFO_NULL, 0, from,
                   &inter, MPI_ERRCODES_IGNORE);
    return inter;
}

/* Returns an intercommunicator to the other job, by whichever means the arguments ask for. */
static MPI_Comm meet(void)
{
    if (!*role)
        return is_first ? spawn(2, WORLD) : parent;
    MPI_Comm inter;
    share_port();
    (is_first ? MPI_Comm_accept : MPI_Comm_connect)(rank ? NULL : port, MPI_INFO_NULL, 0, WORLD,
                                                    &inter);
    return inter;
}

static MPI_Comm merge(MPI_Comm inter)
{
    MPI_Comm all;
    MPI_Intercomm_merge(inter, !is_first, &all);
    return all;
}

/* Sends between all pairs, and runs collectives whose long forms go host by host. */
static void check_traffic(MPI_Comm comm)
{
    enum { LONG = 300000 };
    int own = rank_in(comm), count = size_of(comm);
    unsigned char *sent = patterned(LONG, own), *got = allocate(LONG, (size_t)count);
    for (int step = 1; step < count; step++) {
        int from = (own + count - step) % count;
        MPI_Sendrecv(sent, LONG, MPI_BYTE, (own + step) % count, 0, got, LONG, MPI_BYTE, from, 0,
                     comm, MPI_STATUS_IGNORE);
        CHECK(has_pattern(got, LONG, from));
    }
    MPI_Allgather(sent, LONG, MPI_BYTE, got, LONG, MPI_BYTE, comm);
    for (int i = 0; i < count; i++)
        CHECK(has_pattern(got + (size_t)i * LONG, LONG, i));
    MPI_Bcast(sent, LONG, MPI_BYTE, count - 1, comm);
    CHECK(has_pattern(sent, LONG, count - 1));
    int sum;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == count * (count - 1) / 2);
    free(sent);
    free(got);
}

static void check_window(MPI_Comm comm, bool is_shared)
{
    int own = rank_in(comm), count = size_of(comm), *slot;
    MPI_Win win;
    (is_shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(sizeof own, sizeof own, MPI_INFO_NULL,
                                                             comm, &slot, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&own, 1, MPI_INT, (own + 1) % count, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*slot == (own + count - 1) % count);
    MPI_Win_free(&win);
}

static void check_hosts(MPI_Comm comm)
{
    MPI_Comm host;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int hosts = rank_in(host) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &hosts, 1, MPI_INT, MPI_SUM, comm);
    CHECK(hosts == number_from("HOSTS"));
    check_window(host, true);
    MPI_Comm guided;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, 0, hints, &guided);
    CHECK(size_of(guided) == size_of(host));
    MPI_Info_free(&hints);
    MPI_Comm_free(&guided);
    MPI_Comm_free(&host);
}

static void check_file(MPI_Comm comm)
{
    int own = rank_in(comm), got = -1;
    MPI_File file;
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK(MPI_File_write_ordered(file, &own, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, own * (MPI_Offset)sizeof own, &got, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(got == own);
    MPI_File_close(&file);
}

/* Counts the lines of a file, or the entries of a folder, that have this text. */
static int count_in(const char *path, const char *text)
{
    int count = 0;
    DIR *folder = opendir(path);
    FILE *file = folder ? NULL : fopen(path, "r");
    CHECK(folder || file);
    for (char line[512]; folder ? readdir(folder) != NULL : fgets(line, sizeof line, file) != NULL;)
        count += folder || strstr(line, text);
    CHECK((folder ? closedir(folder) : fclose(file)) == 0);
    return count;
}

static int count_segments(void)
{
    return count_in("/proc/self/maps", "memfd:muster ");
}

static void everything(void)
{
    int segments = count_segments();
    MPI_Comm inter = meet(), all = merge(inter), again;
    check_traffic(all);
    if (getenv("SHARES_MEMORY"))
        CHECK((count_segments() > segments || parent != MPI_COMM_NULL) ==
              number_from("SHARES_MEMORY"));
    check_hosts(all);
    check_window(all, false);
    check_file(all);
    MPI_Group group;
    MPI_Comm_group(all, &group);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
    MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &again);
    MPI_Group_free(&group);
    check_traffic(again);
    check_hosts(again); /* and it is left for MPI_Finalize */
}

/* The server meets two jobs, which have never heard of each other. */
static void strangers_are_introduced(void)
{
    bool is_third = strcmp(role, "third") == 0;
    if (is_third)
        AWAIT(file_exists("met"));
    MPI_Comm first = meet(), pair = merge(first), bridge = pair, inter, all;
    touch("met");
    if (is_first)
        bridge = merge(meet());
    MPI_Intercomm_create(is_third ? WORLD : pair, 0, bridge, is_third ? 0 : size, 5, &inter);
    MPI_Intercomm_merge(inter, is_third, &all);
    check_traffic(all);
    check_hosts(all);
}

struct usage {
    int descriptors, segments;
    size_t memory;
};

static struct usage usage(void)
{
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &(int){ 0 }, MPI_STATUS_IGNORE);
#if __GLIBC_MINOR__ >= 33
    size_t memory = mallinfo2().uordblks;
#else
    size_t memory = (size_t)mallinfo().uordblks;
#endif
    return (struct usage){ count_in("/proc/self/fd", ""), count_segments(), memory };
}

/* The sides let go in every way and order, and some keep a group into the next round. */
static void nothing_leaks(void)
{
    enum { WARM_UP = 8, SLACK = 32 << 10 };
    int rounds = parent == MPI_COMM_NULL ? WARM_UP + 12 * number_from("EFFORT") : 1;
    int segments = count_segments();
    struct usage before = { 0 };
    MPI_Group kept = MPI_GROUP_NULL;
    for (int round = 0; round < rounds; round++) {
        MPI_Comm inter = meet(), all = merge(inter);
        int way = round;
        MPI_Bcast(&way, 1, MPI_INT, 0, all);
        check_traffic(all);
        if (kept != MPI_GROUP_NULL)
            MPI_Group_free(&kept);
        if (way % 4 == is_first + 1)
            MPI_Comm_group(all, &kept);
        MPI_Comm_free(&all);
        (way % 3 ? MPI_Comm_disconnect : MPI_Comm_free)(&inter);
        if (round == WARM_UP - 1) {
            AWAIT(usage().segments == segments);
            before = usage();
        }
    }
    if (parent == MPI_COMM_NULL)
        AWAIT(usage().descriptors <= before.descriptors && usage().segments == segments &&
              usage().memory < before.memory + SLACK);
}

static void finalize_waits(void)
{
    meet();
    if (!is_first && rank == size - 1) {
        pause_ms(200);
        touch("finalizing");
    }
    MPI_Finalize();
    CHECK(!is_first || file_exists("finalizing"));
    exit(0);
}

static void disconnect_completes_freed_requests(void)
{
    enum { BYTES = 16 << 20 };
    MPI_Comm inter = meet();
    MPI_Request request;
    char *bytes = memset(malloc(BYTES), is_first ? 7 : 0, BYTES);
    if (is_first)
        MPI_Isend(bytes, BYTES, MPI_CHAR, 0, 0, inter, &request);
    else
        MPI_Irecv(bytes, BYTES, MPI_CHAR, 0, 0, inter, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&inter);
    CHECK(bytes[0] == 7 && bytes[BYTES - 1] == 7);
    free(bytes);
}

static void client_dies(void)
{
    MPI_Comm inter = meet();
    MPI_Barrier(inter);
    if (!is_first)
        raise(SIGKILL);
    MPI_Recv(NULL, 0, MPI_INT, 0, 7, inter, MPI_STATUS_IGNORE);
}

static void client_finalizes(void)
{
    MPI_Comm inter = meet();
    if (is_first)
        MPI_Recv(NULL, 0, MPI_INT, 0, 7, inter, MPI_STATUS_IGNORE);
}

static void both_wait(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 7, meet(), MPI_STATUS_IGNORE);
}

static void server_sleeps(void)
{
    MPI_Comm inter = meet();
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, is_first ? MPI_ROOT : 0, inter);
    if (!is_first)
        AWAIT(is_asleep(id));
    MPI_Barrier(inter);
}

/* The server then waits in MPI for longer than a loss takes to be reported. */
static void disconnected_client_dies(void)
{
    MPI_Comm inter = meet();
    MPI_Group kept;
    MPI_Comm_remote_group(inter, &kept);
    MPI_Comm_disconnect(&inter);
    if (!is_first)
        raise(SIGKILL);
    for (double start = MPI_Wtime(); MPI_Wtime() < start + 2.3; pause_ms(5))
        usage();
}

static void *accept_one(void *inter)
{
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, inter);
    return NULL;
}

/* Rank 0 accepts in one thread while the other sleeps in a receive, and rank 1 then connects. */
static void accept_beside_a_thread(void)
{
    MPI_Comm inter = MPI_COMM_NULL;
    pthread_t thread = 0;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(pthread_create(&thread, NULL, accept_one, &inter) == 0);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (rank == 1) {
        pause_ms(50);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter);
    }
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || pthread_join(thread, NULL) == 0);
    check_traffic(merge(inter));
}

static void connect_fails(const char *name, const char *timeout, int class)
{
    MPI_Info hints;
    MPI_Comm inter;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "timeout", timeout);
    FAILS(MPI_Comm_connect(name, hints, 0, WORLD, &inter), class);
    MPI_Info_free(&hints);
}

static void bad_ports(void)
{
    MPI_Comm inter;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Open_port(MPI_INFO_NULL, port);
    connect_fails("no port", "9", MPI_ERR_PORT);
    connect_fails(port, "soon", MPI_ERR_INFO_VALUE);
    connect_fails(port, "0.05", MPI_ERR_PORT);
    MPI_Close_port(port);
    double start = MPI_Wtime();
    connect_fails(port, "30", MPI_ERR_PORT);
    CHECK(MPI_Wtime() - start < 15);
    FAILS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Close_port(port), MPI_ERR_PORT);
    FAILS(MPI_Comm_join(-1, &inter), MPI_ERR_PORT);
}

/* The client tries a wrong secret, and gives up once before the server accepts. */
static void only_the_secret_gets_in(void)
{
    share_port();
    if (is_first) {
        AWAIT(file_exists("gave up"));
    } else {
        char wrong[sizeof port];
        memcpy(wrong, port, sizeof port);
        wrong[10] = wrong[10] == '0' ? '1' : '0';
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        connect_fails(port, "0.05", MPI_ERR_PORT);
        touch("gave up");
        connect_fails(wrong, "30", MPI_ERR_PORT);
    }
    check_traffic(merge(meet()));
}

static void join(void)
{
    struct sockaddr_un address = { AF_UNIX, "socket" };
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (is_first)
        CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 1) == 0 &&
              (fd = accept(fd, NULL, NULL)) >= 0);
    else
        AWAIT(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    MPI_Comm inter;
    MPI_Comm_join(fd, &inter);
    char byte = 0; /* the socket is left as it was */
    CHECK(write(fd, "x", 1) == 1 && read(fd, &byte, 1) == 1 && byte == 'x');
    check_traffic(merge(inter));
}

static void names(void)
{
    char found[MPI_MAX_PORT_NAME];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (is_first) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FAILS(MPI_Lookup_name("a service", MPI_INFO_NULL, found), MPI_ERR_NAME);
        FAILS(MPI_Publish_name("a service", MPI_INFO_NULL, port), MPI_SUCCESS);
        FAILS(MPI_Publish_name("a service", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
    MPI_Comm all = merge(meet());
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, all);
    FAILS(MPI_Lookup_name("a service", MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK(strcmp(found, port) == 0);
    MPI_Barrier(all);
    if (is_first) {
        FAILS(MPI_Unpublish_name("a service", MPI_INFO_NULL, port), MPI_SUCCESS);
        FAILS(MPI_Unpublish_name("a service", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
}

/* Only the root's arguments count, and every rank gets the codes. */
static void spawn_arguments(void)
{
    MPI_Comm inter;
    if (!is_first) {
        int *number, found;
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
        CHECK(size == 3 && found && *number == (rank > 0));
        MPI_Comm_get_parent(&inter);
        CHECK(inter == parent);
        MPI_Comm_disconnect(&inter);
        MPI_Comm_get_parent(&inter);
        CHECK(inter == MPI_COMM_NULL);
        return;
    }
    bool is_root = rank == size - 1;
    char *argv[] = { (char *)current_case, NULL }, *commands[] = { program, program };
    char **argvs[] = { argv, argv };
    int codes[4] = { -1, -1, -1, -1 }, sizes[] = { 1, 2 };
    MPI_Info hints[] = { MPI_INFO_NULL, MPI_INFO_NULL };
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_spawn(is_root ? "./missing" : NULL, MPI_ARGV_NULL, is_root ? 2 : -1,
                         MPI_INFO_NULL, size - 1, WORLD, &inter, codes),
          MPI_ERR_SPAWN);
    CHECK(error_class(codes[0]) == MPI_ERR_SPAWN && codes[1] == codes[0] && codes[2] == -1);
    FAILS(is_root
              ? MPI_Comm_spawn_multiple(2, commands, argvs, sizes, hints, size - 1, WORLD, &inter,
                                        codes)
              : MPI_Comm_spawn_multiple(9, NULL, NULL, NULL, NULL, size - 1, WORLD, &inter, codes),
          MPI_SUCCESS);
    CHECK(!codes[0] && !codes[1] && !codes[2] && codes[3] == -1);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(everything),    CASE(strangers_are_introduced),
        CASE(nothing_leaks), CASE(finalize_waits),
        CASE(client_dies),   CASE(client_finalizes),
        CASE(both_wait),     CASE(disconnected_client_dies),
        CASE(bad_ports),     CASE(accept_beside_a_thread),
        CASE(join),          CASE(only_the_secret_gets_in),
        CASE(names),         CASE(spawn_arguments),
        CASE(server_sleeps), CASE(disconnect_completes_freed_requests),
    };
    int i = 0;
    while (i < COUNT_OF(cases) && argc > 1 && strcmp(argv[1], cases[i].name) != 0)
        i++;
    bool has_threads = i < COUNT_OF(cases) && cases[i].run == accept_beside_a_thread;
    MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){ 0 });
    CHECK(argc > 1 && i < COUNT_OF(cases));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    program = argv[0];
    current_case = argv[1];
    role = argc > 2 ? argv[2] : "";
    MPI_Comm_get_parent(&parent);
    is_first = *role ? strcmp(role, "server") == 0 : parent == MPI_COMM_NULL;
    cases[i].run();
    MPI_Finalize();
    return 0;
}
