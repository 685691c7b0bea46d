/* A plain client of libpmix. It runs the case that its argument names, and checks the results. */
#include <pmix.h>
#include <stdio.h>
#include <unistd.h>

#include "../mpi/processes.h"

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))
#define OK(call) CHECK((call) == PMIX_SUCCESS)

enum { BIG = 1500000 }; /* bytes; more than the control channel sends in one frame */

static char *program;
static pmix_proc_t self;
static pmix_rank_t size;

static _Noreturn void check_failed(const char *condition, int line)
{
    fprintf(stderr, "client.c:%d: rank %u: not true: %s\n", line, self.rank, condition);
    exit(1);
}

static pmix_proc_t process(pmix_rank_t rank)
{
    pmix_proc_t other = self;
    other.rank = rank;
    return other;
}

static pmix_info_t attribute(const char *key, pmix_value_t value)
{
    pmix_info_t info = { .value = value };
    snprintf(info.key, sizeof info.key, "%s", key);
    return info;
}

static pmix_info_t flag(const char *key)
{
    return attribute(key, (pmix_value_t){ PMIX_BOOL, .data.flag = true });
}

static pmix_info_t one_second(void)
{
    return attribute(PMIX_TIMEOUT, (pmix_value_t){ PMIX_INT, .data.integer = 1 });
}

static pmix_value_t *get(pmix_rank_t rank, const char *key)
{
    pmix_proc_t owner = process(rank);
    pmix_value_t *value = NULL;
    if (PMIx_Get(&owner, key, NULL, 0, &value) != PMIX_SUCCESS)
        check_failed(key, __LINE__);
    return value;
}

static void put_number(const char *key, unsigned number)
{
    OK(PMIx_Put(PMIX_GLOBAL, key, &(pmix_value_t){ PMIX_UINT32, .data.uint32 = number }));
    OK(PMIx_Commit());
}

static void barrier(void)
{
    OK(PMIx_Fence(NULL, 0, NULL, 0));
}

static void exchange(void)
{
    pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    put_number("number", 100 + self.rank);
    OK(PMIx_Fence(NULL, 0, &collect, 1));
    for (pmix_rank_t rank = 0; rank < size; rank += 1 + size / 16)
        CHECK(get(rank, "number")->data.uint32 == 100 + rank);
}

static void big(void)
{
    static char bytes[BIG];
    for (unsigned i = 0, seed = self.rank; i < BIG; i++)
        bytes[i] = (char)rand_r(&seed);
    OK(PMIx_Put(PMIX_GLOBAL, "big",
                &(pmix_value_t){ PMIX_BYTE_OBJECT, .data.bo = { bytes, BIG } }));
    exchange();
    unsigned seed = (self.rank + 1) % size;
    pmix_byte_object_t theirs = get(seed, "big")->data.bo;
    CHECK(theirs.size == BIG);
    for (unsigned i = 0; i < BIG; i++)
        CHECK(theirs.bytes[i] == (char)rand_r(&seed));
}

/* The lab's hosts share their files and their process ids, so a file can tell the last rank which
 * process to watch. Every other rank calls this just before it blocks or exits. */
static void show_pid(void)
{
    char path[32], pid[32];
    snprintf(path, sizeof path, "pid-%u", self.rank);
    snprintf(pid, sizeof pid, "%d", getpid());
    CHECK(symlink(pid, path) == 0);
}

static pid_t await_pid(pmix_rank_t rank)
{
    char path[32], pid[32] = "";
    snprintf(path, sizeof path, "pid-%u", rank);
    AWAIT(readlink(path, pid, sizeof pid - 1) > 0);
    CHECK(unlink(path) == 0);
    return (pid_t)strtol(pid, NULL, 10);
}

/* Waits until each rank from `first` to the last but one is blocked in its request. */
static void await_requests(pmix_rank_t first)
{
    for (pmix_rank_t rank = first; rank < size - 1; rank++) {
        pid_t pid = await_pid(rank);
        AWAIT(is_asleep(pid));
    }
}

/* Gets with no fence. The last rank puts its value only when the others have asked for it, and it
 * asks for rank 0's value only when rank 0 has exited. */
static void direct(void)
{
    if (self.rank == size - 1) {
        pid_t first = await_pid(0);
        AWAIT(!task_state(first));
        await_requests(1);
    }
    put_number("number", 100 + self.rank);
    if (self.rank < size - 1) {
        show_pid();
        CHECK(self.rank == 0 || get(size - 1, "number")->data.uint32 == 100 + size - 1);
    }
    for (pmix_rank_t rank = 0; self.rank > 0 && rank < size; rank++)
        CHECK(get(rank, "number")->data.uint32 == 100 + rank);
}

static void never_committed(void)
{
    pmix_proc_t owner = process(size - 1);
    pmix_value_t *value;
    CHECK(self.rank > 0 || PMIx_Get(&owner, "nothing", NULL, 0, &value) != PMIX_SUCCESS);
}

/* Even ranks fence twice while odd ones fence once. Each lists its group in a different order. */
static void groups(void)
{
    pmix_proc_t members[64];
    pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    size_t count = (size + 1 - self.rank % 2) / 2;
    for (size_t i = 0; i < count; i++)
        members[i] = process((self.rank / 2 + i) % count * 2 + self.rank % 2);
    put_number("number", 100 + self.rank);
    for (unsigned turn = self.rank % 2; turn < 2; turn++)
        OK(PMIx_Fence(members, count, &collect, 1));
    for (size_t i = 0; i < count; i++)
        CHECK(get(members[i].rank, "number")->data.uint32 == 100 + members[i].rank);
    barrier();
}

static void fence_alone(void)
{
    pmix_proc_t pair[] = { process(0), process(size - 1) };
    pmix_info_t limit = one_second();
    CHECK(self.rank > 0 || PMIx_Fence(pair, 2, &limit, 1) == PMIX_ERR_TIMEOUT);
    barrier();
    CHECK(self.rank > 0 || PMIx_Fence(pair, 2, NULL, 0) != PMIX_SUCCESS); /* its partner leaves */
}

static void describe(void)
{
    pmix_rank_t next = (self.rank + 1) % size, all = PMIX_RANK_WILDCARD;
    printf("%u/%u program %u.%u of %u, local %u/%u (%s) on %s %u/%u, next on %s\n", self.rank, size,
           get(self.rank, PMIX_APPNUM)->data.uint32, get(self.rank, PMIX_APP_RANK)->data.rank,
           get(all, PMIX_JOB_NUM_APPS)->data.uint32, get(self.rank, PMIX_LOCAL_RANK)->data.uint16,
           get(all, PMIX_LOCAL_SIZE)->data.uint32, get(all, PMIX_LOCAL_PEERS)->data.string,
           get(self.rank, PMIX_HOSTNAME)->data.string, get(self.rank, PMIX_NODEID)->data.uint32,
           get(all, PMIX_NUM_NODES)->data.uint32, get(next, PMIX_HOSTNAME)->data.string);
}

static void locality(void)
{
    pmix_proc_t all = process(PMIX_RANK_WILDCARD);
    pmix_info_t optional = flag(PMIX_OPTIONAL);
    pmix_value_t *value;
    bool is_oversubscribed =
        PMIx_Get(&all, PMIX_NODE_OVERSUBSCRIBED, &optional, 1, &value) == PMIX_SUCCESS;
    bool is_bound = PMIx_Get(&self, PMIX_LOCALITY_STRING, &optional, 1, &value) == PMIX_SUCCESS;
    CHECK(strstr(get(all.rank, "pmix.hwlocxml2")->data.string, "<topology"));
    printf("%s %s\n", is_oversubscribed ? "oversubscribed" : "not-oversubscribed",
           is_bound ? value->data.string : "unbound");
}

static pmix_status_t look_up(const char *key, pmix_info_t *infos, size_t count, pmix_pdata_t *out)
{
    *out = (pmix_pdata_t){ 0 };
    snprintf(out->key, sizeof out->key, "%s", key);
    return PMIx_Lookup(out, 1, infos, count);
}

static void names(void)
{
    pmix_pdata_t found;
    pmix_info_t patient[] = { flag(PMIX_WAIT), one_second() };
    pmix_info_t published[] = {
        attribute("text", (pmix_value_t){ PMIX_STRING, .data.string = "a b" }),
        attribute("bytes", (pmix_value_t){ PMIX_BYTE_OBJECT, .data.bo = { "x\0y", 3 } }),
        attribute("real", (pmix_value_t){ PMIX_DOUBLE, .data.dval = 0.25 }),
    };
    if (self.rank == size - 1) {
        await_requests(0);
        OK(PMIx_Publish(published, 3));
        CHECK(PMIx_Publish(published, 1) == PMIX_ERR_DUPLICATE_KEY);
    } else {
        show_pid();
    }
    OK(look_up("text", patient, 1, &found));
    CHECK(strcmp(found.value.data.string, "a b") == 0 && found.proc.rank == size - 1);
    OK(look_up("bytes", NULL, 0, &found));
    CHECK(found.value.data.bo.size == 3 && found.value.data.bo.bytes[2] == 'y');
    OK(look_up("real", NULL, 0, &found));
    CHECK(found.value.type == PMIX_DOUBLE && found.value.data.dval == 0.25);
    barrier();
    if (self.rank == size - 1)
        OK(PMIx_Unpublish(NULL, NULL, 0));
    barrier();
    CHECK(look_up("text", NULL, 0, &found) == PMIX_ERR_NOT_FOUND);
    CHECK(look_up("text", patient, 2, &found) == PMIX_ERR_TIMEOUT);
}

static void log_lines(void)
{
    pmix_info_t lines[] = {
        attribute(PMIX_LOG_STDOUT, (pmix_value_t){ PMIX_STRING, .data.string = "to stdout" }),
        attribute(PMIX_LOG_STDERR, (pmix_value_t){ PMIX_STRING, .data.string = "to stderr\n" }),
    };
    if (self.rank == size - 1)
        OK(PMIx_Log(lines, 2, NULL, 0));
}

static void abort_7(void)
{
    if (self.rank == size - 1)
        PMIx_Abort(7, NULL, NULL, 0);
    pause();
}

/* Joins a group of all ranks of those jobs, and returns its context id. */
static size_t pass_through_group(const char *name, const pmix_proc_t *members, size_t count)
{
    pmix_info_t context = flag(PMIX_GROUP_ASSIGN_CONTEXT_ID), *results;
    size_t result_count, id = 0;
    OK(PMIx_Group_construct(name, members, count, &context, 1, &results, &result_count));
    for (size_t i = 0; i < result_count; i++)
        if (strcmp(results[i].key, PMIX_GROUP_CONTEXT_ID) == 0)
            id = results[i].value.data.size;
    OK(PMIx_Group_destruct(name, NULL, 0));
    return id;
}

/* Rank 0 spawns two ranks. Each job makes a group alone, and then they make one together. */
static void family(void)
{
    pmix_proc_t jobs[] = { process(PMIX_RANK_WILDCARD), process(PMIX_RANK_WILDCARD) };
    bool is_child = getenv("IS_CHILD");
    put_number("number", (is_child ? 200 : 100) + self.rank);
    if (is_child) {
        pmix_proc_t *parent = get(PMIX_RANK_WILDCARD, PMIX_PARENT_ID)->data.proc;
        CHECK(size == 2 && parent->rank == 0 && get(PMIX_RANK_WILDCARD, PMIX_SPAWNED)->data.flag);
        CHECK(!getenv("PMI_STALE") && !getenv("OMPI_MCA_orte_bound_at_launch"));
        /* With any other name, Open MPI 5 would sooner or later give two jobs the same id. */
        size_t length = strlen(parent->nspace);
        CHECK(strncmp(self.nspace, parent->nspace, length) == 0 &&
              strcmp(self.nspace + length, "@1") == 0);
        memcpy(jobs[1].nspace, parent->nspace, sizeof parent->nspace);
    } else if (self.rank == 0) {
        pmix_app_t app = { .cmd = program,
                           .argv = (char *[]){ program, "family", NULL },
                           .env = (char *[]){ "IS_CHILD=1", "PMI_STALE=1",
                                              "OMPI_MCA_orte_bound_at_launch=1", NULL },
                           .maxprocs = 2 };
        OK(PMIx_Spawn(NULL, 0, &app, 1, jobs[1].nspace));
        OK(PMIx_Put(PMIX_GLOBAL, "child",
                    &(pmix_value_t){ PMIX_STRING, .data.string = jobs[1].nspace }));
        OK(PMIx_Commit());
    }
    pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    OK(PMIx_Fence(NULL, 0, &collect, 1));
    if (!is_child)
        snprintf(jobs[1].nspace, sizeof jobs[1].nspace, "%s", get(0, "child")->data.string);
    size_t alone = pass_through_group("group", jobs, 1);
    pmix_proc_t both[] = { jobs[is_child], jobs[!is_child] }, other = jobs[1];
    OK(PMIx_Connect(both, 2, NULL, 0));
    pmix_value_t *value;
    other.rank = 1;
    OK(PMIx_Get(&other, "number", NULL, 0, &value));
    CHECK(value->data.uint32 == (is_child ? 101 : 201));
    other.rank = 99;
    CHECK(PMIx_Get(&other, "number", NULL, 0, &value) != PMIX_SUCCESS);
    printf("%s %zu\nboth %zu\n", is_child ? "child" : "parent", alone,
           pass_through_group("both", both, 2));
    OK(PMIx_Disconnect(both, 2, NULL, 0));
    /* The children leave instead of coming. From version 5 on, libpmix tells only one rank of each
     * host that a fence has failed, so only one takes part. */
    both[0].rank = 0;
    CHECK(is_child || self.rank > 0 || PMIx_Fence(both, 2, NULL, 0) != PMIX_SUCCESS);
}

static void no_such_job(void)
{
    pmix_proc_t jobs[] = { process(PMIX_RANK_WILDCARD), { "no such job", 0 } };
    pmix_value_t *value;
    CHECK(PMIx_Connect(jobs, 2, NULL, 0) != PMIX_SUCCESS);
    CHECK(PMIx_Get(&jobs[1], "number", NULL, 0, &value) != PMIX_SUCCESS);
}

static void process_sets(void)
{
    pmix_query_t query = { .keys = (char *[]){ PMIX_QUERY_NUM_PSETS, NULL } };
    pmix_info_t *results;
    size_t count;
    OK(PMIx_Query_info(&query, 1, &results, &count));
    CHECK(count && strcmp(results->key, PMIX_QUERY_NUM_PSETS) == 0 &&
          results->value.data.size == 0);
}

static void unserved(void)
{
    pmix_proc_t all = process(PMIX_RANK_WILDCARD);
    pmix_info_t kill = flag(PMIX_JOB_CTRL_KILL), beat = flag("a.monitor"), *results;
    size_t count;
    CHECK(PMIx_Allocation_request(PMIX_ALLOC_NEW, NULL, 0, &results, &count) ==
          PMIX_ERR_NOT_SUPPORTED);
    CHECK(PMIx_Job_control(&all, 1, &kill, 1, &results, &count) == PMIX_ERR_NOT_SUPPORTED);
    if (!strstr(PMIx_Get_version(), "PMIx 6.")) /* which monitors its own host without asking */
        CHECK(PMIx_Process_monitor(&beat, PMIX_SUCCESS, NULL, 0, &results, &count) ==
              PMIX_ERR_NOT_SUPPORTED);
    pmix_info_t open[] = { flag(PMIX_GROUP_ASSIGN_CONTEXT_ID),
                           attribute("pmix.grp.add",
                                     (pmix_value_t){
                                         PMIX_DATA_ARRAY,
                                         .data.darray = &(pmix_data_array_t){
                                             PMIX_PROC, 1, &(pmix_proc_t){ "other", 0 } } }) };
    CHECK(PMIx_Group_construct("group", &all, 1, open, 2, &results, &count) ==
          PMIX_ERR_NOT_SUPPORTED);
    pmix_query_t query = { .keys = (char *[]){ PMIX_QUERY_QUEUE_LIST, NULL } };
    CHECK(PMIx_Query_info(&query, 1, &results, &count) != PMIX_SUCCESS);
}

/* Stays connected until the file "go" exists. */
static void stay_connected(void)
{
    printf("ready %d %s\n", getppid(), get(PMIX_RANK_WILDCARD, PMIX_TMPDIR)->data.string);
    AWAIT(file_exists("go"));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "exchange", exchange },
        { "big", big },
        { "direct", direct },
        { "never_committed", never_committed },
        { "groups", groups },
        { "fence_alone", fence_alone },
        { "describe", describe },
        { "locality", locality },
        { "names", names },
        { "log", log_lines },
        { "abort_7", abort_7 },
        { "family", family },
        { "no_such_job", no_such_job },
        { "process_sets", process_sets },
        { "unserved", unserved },
        { "stay_connected", stay_connected },
    };
    size_t chosen = 0;
    while (argc == 2 && chosen < sizeof cases / sizeof *cases &&
           strcmp(argv[1], cases[chosen].name) != 0)
        chosen++;
    CHECK(argc == 2 && chosen < sizeof cases / sizeof *cases);
    program = argv[0];
    OK(PMIx_Init(&self, NULL, 0));
    size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;
    cases[chosen].run();
    OK(PMIx_Finalize(NULL, 0));
    return 0;
}
