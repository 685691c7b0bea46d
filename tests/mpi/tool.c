/* The tool interface, MPI_T. The names of the variables are Muster's. */
#include "harness.h"

enum { TEXT_SIZE = 4096 };

static MPI_T_cvar_handle open_cvar(const char *name)
{
    MPI_T_cvar_handle handle;
    int index, count;
    CHECK(MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS);
    CHECK(count == 1 || count == TEXT_SIZE);
    return handle;
}

static int write_cvar(const char *name, const void *value)
{
    MPI_T_cvar_handle handle = open_cvar(name);
    int rc = MPI_T_cvar_write(handle, value);
    CHECK(MPI_T_cvar_handle_free(&handle) == MPI_SUCCESS && handle == MPI_T_CVAR_HANDLE_NULL);
    return rc;
}

/* The handle is left for MPI_T_finalize. */
static const void *read_cvar(const char *name)
{
    static int value[TEXT_SIZE / sizeof(int)];
    CHECK(MPI_T_cvar_read(open_cvar(name), value) == MPI_SUCCESS);
    return value;
}

static int number_of(const char *name)
{
    return *(const int *)read_cvar(name);
}

static MPI_T_pvar_session new_session(void)
{
    MPI_T_pvar_session session;
    CHECK(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    return session;
}

static MPI_T_pvar_handle open_pvar(MPI_T_pvar_session session, const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == 0 && count == 1);
    return handle;
}

static MPI_T_pvar_handle start_counter(MPI_T_pvar_session session, const char *name)
{
    MPI_T_pvar_handle handle = open_pvar(session, name, MPI_T_PVAR_CLASS_COUNTER);
    CHECK(MPI_T_pvar_start(session, handle) == MPI_SUCCESS);
    return handle;
}

static unsigned long long read_pvar(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return value;
}

/* Sends this rank a message of its own, which arrives before its receive. */
static void send_unexpectedly(int bytes)
{
    char *data = allocate(2, (size_t)bytes);
    MPI_Request request;
    MPI_Isend(data, bytes, MPI_CHAR, 0, 0, MPI_COMM_SELF, &request);
    MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Recv(data + bytes, bytes, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

static void everything_is_described_and_in_one_category(void)
{
    int categories, cvars, pvars, seen_cvars = 0, seen_pvars = 0, found, indices[256];
    char name[64], text[128];
    MPI_T_category_get_num(&categories);
    for (int category = 0; category < categories; category++) {
        int inner = -1, verbosity, bind, scope, class, is_read_only, is_continuous, is_atomic;
        MPI_Datatype type;
        MPI_T_enum values;
        CHECK(!MPI_T_category_get_info(category, name, &(int){ 64 }, 0, 0, &cvars, &pvars, &inner));
        CHECK(!MPI_T_category_get_index(name, &found) && found == category && inner == 0);
        CHECK(MPI_T_category_get_cvars(category, COUNT_OF(indices), indices) == MPI_SUCCESS);
        for (int i = 0; i < cvars; i++) {
            CHECK(!MPI_T_cvar_get_info(indices[i], name, &(int){ 64 }, &verbosity, &type, &values,
                                       text, &(int){ 128 }, &bind, &scope));
            CHECK(!MPI_T_cvar_get_index(name, &found) && found == seen_cvars++ && *text);
            CHECK((type == MPI_INT || type == MPI_CHAR) && bind == MPI_T_BIND_NO_OBJECT);
            CHECK(verbosity == (scope == MPI_T_SCOPE_READONLY ? MPI_T_VERBOSITY_USER_ALL
                                                              : MPI_T_VERBOSITY_USER_BASIC));
        }
        CHECK(MPI_T_category_get_pvars(category, COUNT_OF(indices), indices) == MPI_SUCCESS);
        for (int i = 0; i < pvars; i++) {
            CHECK(!MPI_T_pvar_get_info(indices[i], name, &(int){ 64 }, NULL, &class, &type, NULL,
                                       NULL, NULL, NULL, &is_read_only, &is_continuous,
                                       &is_atomic));
            CHECK(!MPI_T_pvar_get_index(name, class, &found) && found == seen_pvars++);
            CHECK(type == MPI_UNSIGNED_LONG_LONG && is_read_only == is_continuous);
            CHECK(class == (is_atomic ? MPI_T_PVAR_CLASS_COUNTER : MPI_T_PVAR_CLASS_LEVEL));
        }
    }
    CHECK(!MPI_T_cvar_get_num(&cvars) && cvars == seen_cvars && cvars > 50);
    CHECK(!MPI_T_pvar_get_num(&pvars) && pvars == seen_pvars && pvars > 10);
    CHECK(MPI_T_cvar_get_info(cvars, 0, 0, 0, 0, 0, 0, 0, 0, 0) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_category_get_cvars(-1, 1, indices) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);
}

static void a_switch_has_an_enumeration(void)
{
    int index, length = 4, scope, count, value;
    char name[8];
    MPI_T_enum values;
    MPI_T_cvar_get_index("gpu_nccl", &index);
    MPI_T_cvar_get_info(index, name, &length, NULL, NULL, &values, NULL, NULL, NULL, &scope);
    CHECK(strcmp(name, "gpu") == 0 && length == 9 && scope == MPI_T_SCOPE_ALL_EQ);
    CHECK(!MPI_T_enum_get_info(values, &count, NULL, NULL) && count == 2);
    CHECK(!MPI_T_enum_get_item(values, 1, &value, name, &length) && value == 1);
    CHECK(strcmp(name, "true") == 0);
    CHECK(MPI_T_enum_get_item(values, 2, &value, name, &length) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
}

static void before_mpi_starts(void)
{
    static char too_long[TEXT_SIZE + 1];
    CHECK(number_of("eager_budget") == 1000000 && number_of("shm_pull") == 0); /* from mpirun */
    CHECK(number_of("gpu_cache_size") == 64 && strcmp(read_cvar("kubectl"), "kubectl") == 0);
    CHECK(write_cvar("eager_budget", &(int){ -1 }) == MPI_T_ERR_INVALID);
    CHECK(write_cvar("port_range", "high") == MPI_T_ERR_INVALID);
    CHECK(write_cvar("btl", memset(too_long, 'a', TEXT_SIZE)) == MPI_T_ERR_INVALID);
    CHECK(write_cvar("eager_budget", &(int){ 4000 }) == MPI_SUCCESS);
    CHECK(write_cvar("grace", &(int){ 1 }) == MPI_T_ERR_CVAR_SET_NEVER);
}

static void a_write_before_mpi_starts_takes_effect(void)
{
    MPI_T_pvar_session session = new_session();
    MPI_T_pvar_handle shortages = start_counter(session, "credit_shortages");
    send_unexpectedly(2000);
    CHECK(read_pvar(session, shortages) == 1 && number_of("eager_budget") == 4000);
    CHECK(write_cvar("eager_budget", &(int){ 1 }) == MPI_T_ERR_CVAR_SET_NOT_NOW);
}

static void the_algorithms_can_change_at_any_time(void)
{
    MPI_T_pvar_session session = new_session();
    MPI_T_pvar_handle sends = start_counter(session, "rendezvous_sends");
    char *data = allocate((size_t)size, 100000);
    unsigned long long counts[2];
    for (int i = 0; i < 2; i++) {
        CHECK(!write_cvar("coll_algorithms", i ? "scatter_binomial" : "scatter_linear"));
        CHECK(write_cvar("coll_algorithms", "scatter_wildly") == MPI_T_ERR_INVALID);
        MPI_T_pvar_reset(session, sends);
        MPI_Scatter(data, 100000, MPI_CHAR, rank ? data : MPI_IN_PLACE, 100000, MPI_CHAR, 0, WORLD);
        counts[i] = read_pvar(session, sends);
    }
    CHECK(strcmp(read_cvar("coll_algorithms"), "scatter_binomial") == 0);
    CHECK(rank || size != 4 || (counts[0] == 3 && counts[1] == 2));
    CHECK(write_cvar("spin_us", &(int){ 7 }) == MPI_SUCCESS && number_of("spin_us") == 7);
    free(data);
}

static void levels_follow_the_queues(void)
{
    MPI_T_pvar_session session = new_session();
    int class = MPI_T_PVAR_CLASS_LEVEL, value = 0;
    MPI_T_pvar_handle posted = open_pvar(session, "posted_recvq_length", class),
                      waiting = open_pvar(session, "unexpected_recvq_length", class),
                      held = open_pvar(session, "unexpected_recvq_buffer_size", class);
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &request);
    MPI_Send(&rank, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(read_pvar(session, posted) == 1 && read_pvar(session, waiting) >= 1);
    CHECK(read_pvar(session, held) > sizeof value);
    MPI_Sendrecv(&rank, 1, MPI_INT, 0, 1, &(int){ 0 }, 1, MPI_INT, 0, 2, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(read_pvar(session, posted) == 0);
    CHECK(size > 1 || (read_pvar(session, waiting) == 0 && read_pvar(session, held) == 0));
    CHECK(MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(session, posted) == MPI_T_ERR_PVAR_NO_WRITE);
    CHECK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
}

static void sessions_count_apart(void)
{
    MPI_T_pvar_session one = new_session(), other = new_session(), freed = one;
    MPI_T_pvar_handle a = open_pvar(one, "rendezvous_sends", MPI_T_PVAR_CLASS_COUNTER),
                      b = start_counter(other, "rendezvous_sends"), stale = b;
    unsigned long long value = 40;
    send_unexpectedly(100000);
    CHECK(read_pvar(one, a) == 0 && read_pvar(other, b) == 1);
    MPI_T_pvar_start(one, MPI_T_PVAR_ALL_HANDLES);
    MPI_T_pvar_write(other, b, &value);
    send_unexpectedly(100000);
    MPI_T_pvar_stop(one, MPI_T_PVAR_ALL_HANDLES);
    send_unexpectedly(100000);
    CHECK(!MPI_T_pvar_readreset(one, a, &value) && value == 1 && read_pvar(one, a) == 0);
    CHECK(read_pvar(other, b) == 42);
    CHECK(MPI_T_pvar_read(one, b, &value) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(MPI_T_pvar_read(one, MPI_T_PVAR_ALL_HANDLES, &value) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(MPI_T_pvar_session_free(&one) == MPI_SUCCESS && read_pvar(other, b) == 42);
    CHECK(MPI_T_pvar_read(freed, a, &value) == MPI_T_ERR_INVALID_SESSION);
    CHECK(MPI_T_pvar_handle_free(other, &b) == MPI_SUCCESS && b == MPI_T_PVAR_HANDLE_NULL);
    CHECK(MPI_T_pvar_start(other, stale) == MPI_T_ERR_INVALID_HANDLE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(everything_is_described_and_in_one_category),
        CASE(a_switch_has_an_enumeration),
        CASE(a_write_before_mpi_starts_takes_effect),
        CASE(the_algorithms_can_change_at_any_time),
        CASE(levels_follow_the_queues),
        CASE(sessions_count_apart),
    };
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){ 0 });
    before_mpi_starts();
    MPI_T_pvar_session session = new_session();
    MPI_T_pvar_handle unexpected = start_counter(session, "unexpected_messages"),
                      posted = open_pvar(session, "posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    run_cases(argc, argv, cases, COUNT_OF(cases));
    CHECK(read_pvar(session, unexpected) >= 5 && read_pvar(session, posted) == 0);
    MPI_T_finalize();
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){ 0 });
    CHECK(MPI_T_pvar_start(session, unexpected) == MPI_T_ERR_INVALID_SESSION);
    return MPI_T_finalize();
}
