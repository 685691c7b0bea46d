/* Starts and ends MPI in the order that the arguments give, and uses it after each step:
 * "init", "finalize", and "open" and "close" for a session. "leak" makes objects and leaves them
 * for MPI_Finalize to free. The name of an MPI function calls it, whether or not MPI is running. */
#include "harness.h"

static MPI_Session sessions[4];
static int session_count, deletions;

static void use(MPI_Comm comm)
{
    int sum, *cell;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size * (size - 1) / 2);
    MPI_Win win;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, comm, &cell, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*cell == (rank + size - 1) % size);
    MPI_Win_free(&win);
}

static void use_session(MPI_Session session)
{
    char name[MPI_MAX_PSET_NAME_LEN];
    int count, known = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    for (int i = 0; i < count; i++) {
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &(int){ sizeof name }, name);
        known += strcmp(name, "mpi://WORLD") == 0 || strcmp(name, "mpi://SELF") == 0;
    }
    CHECK(known == 2);
    for (int i = 0; i < 2; i++) {
        MPI_Group group;
        MPI_Comm comm;
        MPI_Group_from_session_pset(session, i ? "mpi://WORLD" : "mpi://SELF", &group);
        MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&group);
        use(comm);
        CHECK(i || size == 1);
        MPI_Comm_disconnect(&comm);
    }
    MPI_Group none;
    CHECK(MPI_Group_from_session_pset(session, "absent", &none) != MPI_SUCCESS);
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes first, newest first, while MPI still works. */
static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized && (intptr_t)value == 1 - deletions++);
    use(WORLD);
    return MPI_SUCCESS;
}

static void initialize(void)
{
    MPI_Init(NULL, NULL);
    for (intptr_t i = 0; i < 2; i++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)i);
        MPI_Comm_free_keyval(&key);
    }
}

static void keep_right(void *in, void *out, int *count, MPI_Datatype *type)
{
}

/* In a sanitized build, the leak checker fails the test unless MPI_Finalize frees these. */
static void leak(void)
{
    static int cell;
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Win win;
    MPI_File file;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, &size, (int[]){ true }, false, &comm);
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(keep_right, false, &op);
    MPI_Recv_init(&cell, 1, type, 0, 0, comm, &request);
    MPI_Precv_init(&cell, 1, 1, type, rank, 0, comm, MPI_INFO_NULL, &request);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comm, &win);
    MPI_File_open(comm, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Allreduce_init(MPI_IN_PLACE, &cell, 1, type, op, comm, MPI_INFO_NULL, &request);
}

static void call(const char *name)
{
    MPI_Datatype type;
    if (strcmp(name, "MPI_Type_contiguous") == 0)
        MPI_Type_contiguous(1, MPI_INT, &type);
    else if (strcmp(name, "MPI_Wait") == 0)
        MPI_Wait(&(MPI_Request){ MPI_REQUEST_NULL }, MPI_STATUS_IGNORE);
    else if (strcmp(name, "MPI_Finalize") == 0)
        MPI_Finalize();
    else
        MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    bool has_begun = false, has_ended = false;
    for (int i = 1; i < argc; i++) {
        current_case = argv[i];
        if (strcmp(argv[i], "init") == 0) {
            initialize();
            has_begun = true;
        } else if (strcmp(argv[i], "finalize") == 0) {
            MPI_Finalize();
            CHECK(deletions == 2);
            has_ended = true;
        } else if (strcmp(argv[i], "open") == 0) {
            CHECK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &sessions[session_count++]) ==
                  MPI_SUCCESS);
        } else if (strcmp(argv[i], "leak") == 0) {
            leak();
        } else if (strncmp(argv[i], "MPI_", 4) == 0) {
            call(argv[i]);
        } else {
            CHECK(session_count > 0 &&
                  MPI_Session_finalize(&sessions[--session_count]) == MPI_SUCCESS);
        }
        int initialized, finalized;
        MPI_Initialized(&initialized);
        MPI_Finalized(&finalized);
        CHECK(initialized == has_begun && finalized == has_ended);
        if (has_begun && !has_ended)
            use(WORLD);
        for (int k = 0; k < session_count; k++)
            use_session(sessions[k]);
    }
    if (rank == 0)
        printf("%d steps passed on %d ranks\n", argc - 1, size);
    return 0;
}
