#include "tests/unit/unit.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <uchar.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/settings.h"
#include "launcher/agent/local_job.h"
#include "launcher/head/service/launch_builder.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/options.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/plan/gpus.h"

static int read_bytes(const char *bytes, size_t length, struct hosts *hosts, struct cause *cause)
{
    int fd = memfd_create("hostfile", 0);
    assert_int_equal(write(fd, bytes, length), length);
    char *path = alloc_format("/proc/self/fd/%d", fd);
    int rc = hostfile_read(path, hosts, cause);
    free(path);
    close(fd);
    return rc;
}

/* `expected` has NAME/SLOTS/MAX_SLOTS/PORT for each host. */
static void check_hosts(const char *bytes, size_t length, const char *expected)
{
    struct hosts hosts = { 0 };
    struct cause cause;
    if (read_bytes(bytes, length, &hosts, &cause) < 0)
        fail_msg("%s", cause.text);
    struct buffer text = { 0 };
    for (int i = 0; i < hosts.count; i++)
        buffer_printf(&text, "%s%s/%d/%d/%d", i ? " " : "", hosts.items[i]->name,
                      hosts.items[i]->slots, hosts.items[i]->max_slots, hosts.items[i]->port);
    assert_string_equal(buffer_bytes(&text), expected);
    buffer_free(&text);
    hosts_free(&hosts);
}

#define CHECK_HOSTS(literal, expected) check_hosts(literal, sizeof(literal) - 1, expected)

static void hostfiles_read_alike_however_they_are_saved(void **state)
{
    const char *clean = "a/2/-1/0 b/3/-1/0";
    CHECK_HOSTS("a slots=2\nb slots=3\n", clean);
    CHECK_HOSTS("a:2\r\nb:3", clean);
    CHECK_HOSTS("a:2\rb:3\r", clean);
    CHECK_HOSTS("\xef\xbb\xbf# hosts\n\n \ta\tSLOTS = 2 # two\n  \nb\xc2\xa0slots= 3#\n", clean);
    CHECK_HOSTS("\xff\xfe"
                "a\0:\0002\0\r\0\n\0b\0:\0003\0",
                clean);
    CHECK_HOSTS("// c\na /* x */ slots=2 // y\n/* c:1\n d */ b:3 /**/\n", clean);
    CHECK_HOSTS("a\nb slots=1\na\nb:2\n", clean);
}

/* Reads the text as a hostfile in UTF-16, in each byte order, without its last `cut` bytes.
 * `expected` is the last host's name, or a part of the error. */
static void check_utf16(const char16_t *text, size_t cut, int result, const char *expected)
{
    for (int is_big_endian = 0; is_big_endian < 2; is_big_endian++) {
        struct buffer bytes = { 0 };
        for (const char16_t *unit = text; *unit; unit++)
            buffer_append(&bytes, &(uint16_t){ is_big_endian ? htobe16(*unit) : htole16(*unit) },
                          2);
        struct hosts hosts = { 0 };
        struct cause cause;
        assert_int_equal(
            read_bytes(buffer_bytes(&bytes), buffer_length(&bytes) - cut, &hosts, &cause), result);
        if (result == 0)
            assert_string_equal(hosts.items[hosts.count - 1]->name, expected);
        else
            assert_contains(cause.text, expected);
        hosts_free(&hosts);
        buffer_free(&bytes);
    }
}

static void utf16_is_read_in_both_byte_orders(void **state)
{
    check_utf16(u"\ufeffa\r\n\ufeffb\u00a0slots=2\r\n", 0, 0, "b");
    check_utf16(u"\ufeff\u20ac\U0001f600", 0, -EINVAL, ":1: '\u20ac\U0001f600' is not a host name");
    check_utf16(u"\ufeff", 0, -EINVAL, "names no host");
    check_utf16(u"a\n", 0, -EINVAL, "is not a text file"); /* no byte-order mark */
    check_utf16(u"\ufeffa\nb\n", 1, -EINVAL, "as UTF-16: it is damaged");
    /* Half a surrogate pair must not be skipped, which would make this the host "no". */
    check_utf16(u"\ufeffn\xd800o", 0, -EINVAL, "as UTF-16: it is damaged");
    check_utf16(u"\ufeffn\xdc00o", 0, -EINVAL, "as UTF-16: it is damaged");
}

static void hostfiles_name_hosts_in_many_ways(void **state)
{
    CHECK_HOSTS("w_1.job.ns.svc\nme@b port=22 max_slots=4\n", "w_1.job.ns.svc/-1/-1/0 me@b/4/4/22");
    CHECK_HOSTS("b username=me slots_max=4\nme@fe80::1%eth0", "me@b/4/4/0 me@fe80::1%eth0/-1/-1/0");
    CHECK_HOSTS("2001:db8::1\n[2001:db8::2]:2\n", "2001:db8::1/-1/-1/0 2001:db8::2/2/-1/0");
    CHECK_HOSTS("localhost:2\n127.0.0.1:1\nlocalhost port=2222\n",
                "localhost/3/-1/0 localhost/-1/-1/2222");
}

static void a_bad_line_is_named_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        { "a\nb slots=two\n", ":2: slots must be a number" },
        { "a\r\n\r\nb 4\r\n", ":3: expected a field such as slots=2, not '4'" },
        { "a slots=\n", ":1: slots must be a number" },
        { "a slots=-1\n", ":1: slots must be a number" },
        { "a slot=2\n", ":1: unknown field 'slot'" },
        { "a:2 slots=2\n", ":1: slots is given twice" },
        { "a slots=3 max_slots=2\n", ":1: slots (3) is more than max_slots (2)" },
        { "a:x\n", ":1: the slots after 'a:'" },
        { "slots=2\n", ":1: 'slots=2' is not a host name" },
        { "-oProxyCommand\n", "is not a host name" },
        { "a:2:3\n", ":1: 'a:2:3' is not a host name" },
        { "+n1\n", "is a relative host" },
        { "a\n/* b\n", "ends inside a comment" },
        { "a;b\n", "is not a host name" },
        { "# nothing\n", "names no host" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hosts hosts = { 0 };
        struct cause cause;
        assert_int_equal(read_bytes(cases[i][0], strlen(cases[i][0]), &hosts, &cause), -EINVAL);
        assert_contains(cause.text, cases[i][1]);
        hosts_free(&hosts);
    }
}

/* Each text has a word for each rank or GPU: a list, or "-" for none. */
static void check_gpus(int each, const char *rank_cpus, const char *gpu_cpus, const char *expected)
{
    struct strings bound = { 0 }, local = { 0 };
    strings_add_words(&bound, rank_cpus, " ");
    strings_add_words(&local, gpu_cpus, " ");
    struct buffer frame = { 0 }, text = { 0 };
    wire_put_text(&frame, "");
    for (size_t g = 0; g < local.count; g++) {
        wire_put_text(&frame, (char[]){ (char)('0' + g), '\0' });
        wire_put_text(&frame, *local.items[g] == '-' ? "" : local.items[g]);
    }
    struct placed_rank ranks[8];
    int count = (int)bound.count;
    for (int r = 0; r < count; r++)
        ranks[r] = (struct placed_rank){ .local_rank = r,
                                         .next_on_host = r + 1,
                                         .cpus = *bound.items[r] == '-' ? NULL : bound.items[r] };
    struct job job = { .sections = &(struct section){ .rank_count = count },
                       .gpus_per_rank = each };
    struct placement placement = { count, ranks, .ranks_on = &count, .first_on = (int[]){ 0 } };
    struct wire_reader body = wire_reader_of(&frame);
    assert_int_equal(gpus_place(&job, &placement, 0, &body, &(struct cause){ "" }), 0);
    for (int r = 0; r < count; r++) {
        buffer_printf(&text, "%s%s", r ? " " : "", ranks[r].gpus);
        free(ranks[r].gpus);
    }
    assert_string_equal(buffer_bytes(&text), expected);
    buffer_free(&text);
    buffer_free(&frame);
    strings_free(&bound);
    strings_free(&local);
}

static void ranks_get_the_nearest_gpus(void **state)
{
    const char *two_sockets = "0-3 0-3 4-7 4-7";
    check_gpus(2, "- -", "0-3 4-7 0-3 4-7", "0,1 2,3");
    check_gpus(1, "0 4 1 5", two_sockets, "0 2 1 3");
    check_gpus(1, "5", two_sockets, "2");
    check_gpus(3, "5", two_sockets, "2,3,0");
    check_gpus(2, "0 1", "0-3 0-3 0-3 0-3", "0,1 2,3");
    check_gpus(2, "4 5", two_sockets, "2,0 3,1");
    check_gpus(2, "0 4", "- - - -", "0,1 2,3");
    /* Earlier ranks that are far, unbound or only partly near */
    check_gpus(1, "0 1 4", "0-3 4-7 8-11", "0 2 1");
    check_gpus(1, "- 0", "0-3 4-7", "1 0");
    check_gpus(1, "0-7 0", "0-3 4-7", "1 0");
    check_gpus(1, "0 4", "0-7 0-3", "1 0");
}

/* Parses a command line that may start with variables, in a Slurm job on n1 and n2. `expected` is
 * how the job is started, and then its hosts, with a * after one that is local. */
static void check_launcher(const char *line, const char *expected)
{
    char **outer = environ, *none[] = { NULL };
    environ = none;
    struct strings words = { 0 };
    strings_add_words(
        &words, "MUSTER_MCA_BASE_PARAM_FILES=none PATH=. SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[1-2]",
        " ");
    strings_add_words(&words, line, " ");
    char **word = words.items;
    for (; strchr(*word, '='); word++)
        assert_int_equal(putenv(*word), 0);
    settings_reset();
    struct job job;
    assert_int_equal(options_parse(word, &job, &(struct cause){ "" }), 0);
    struct buffer text = { 0 };
    buffer_printf(&text, "%s", job.uses_srun ? "srun" : job.in_slurm ? "slurm" : "plain");
    for (int i = 0; i < job.hosts.count; i++) {
        const struct host *host = job.hosts.items[i];
        assert_ptr_equal(hosts_find(&job.hosts, host->name), host);
        buffer_printf(&text, " %s%s", host->name, host->is_local ? "*" : "");
    }
    assert_string_equal(buffer_bytes(&text), expected);
    buffer_free(&text);
    options_free(&job);
    environ = outer;
    settings_reset();
    strings_free(&words);
}

static void srun_is_used_unless_the_job_cannot_or_says_not_to(void **state)
{
    char folder[] = "/tmp/muster-unit-XXXXXX", outer[PATH_MAX];
    assert_true(getcwd(outer, sizeof outer) && mkdtemp(folder) && chdir(folder) == 0);
    assert_int_equal(symlink("/bin/sh", "srun"), 0);
    check_launcher("x", "srun n1 n2");
    check_launcher("SLURMD_NODENAME=n1 x", "srun n1 n2");
    check_launcher("SLURMD_NODENAME=n1 -H n2.site,localhost x", "srun n2 n1");
    check_launcher("SLURM_JOB_NODELIST=n1 x", "srun n1");
    check_launcher("SLURM_JOB_NODELIST=n1 SLURMD_NODENAME=n1 x", "slurm n1*");
    check_launcher("SLURM_JOB_NODELIST=n1 SLURMD_NODENAME=n1 SLURM_TASK_PID=2 x", "srun n1");
    check_launcher("--mca plm_rsh_force_rsh 1 x", "slurm n1 n2");
    check_launcher("--mca plm ^rsh x", "srun n1 n2");
    check_launcher("-H localhost x", "plain localhost*");
    check_launcher("SLURMD_NODENAME=n1 --launcher ssh x", "slurm n1* n2");
    check_launcher("--mca plm rsh x", "slurm n1 n2");
    check_launcher("--mca plm ^slurm x", "slurm n1 n2");
    check_launcher("--mca plm ^tm x", "srun n1 n2");
    check_launcher("OMPI_MCA_plm=ssh -bootstrap slurm x", "srun n1 n2");
    check_launcher("-launcher-exec mine x", "slurm n1 n2");
    check_launcher("OMPI_MCA_plm_rsh_agent=mine --mca plm slurm x", "srun n1 n2");
    check_launcher("I_MPI_HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP_EXEC=srun x", "srun n1 n2");
    check_launcher("HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP=ssh x", "slurm n1 n2");
    check_launcher("--launcher kubectl -H pod x", "plain pod");
    assert_int_equal(unlink("srun"), 0);
    check_launcher("HYDRA_BOOTSTRAP=slurm x", "slurm n1 n2");
    check_launcher("--launcher slurm x", "srun n1 n2");
    assert_true(chdir(outer) == 0 && rmdir(folder) == 0);
}

static size_t count_descriptors(void)
{
    glob_t found;
    assert_int_equal(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* A job of one rank, and both ends of its channel. The test plays the head. */
struct test_job {
    struct channel head, agent;
    struct heartbeat heartbeat;
    struct local_job *job;
    struct buffer output;
    bool is_done;
};

static void on_agent_frame(struct channel *head, enum control_type type, struct wire_reader *body)
{
    struct test_job *test = CONTAINER_OF(head, struct test_job, head);
    assert_int_not_equal(type, CONTROL_CANNOT_START);
    test->is_done |= type == CONTROL_DONE;
    if (type != CONTROL_OUTPUT)
        return;
    assert_int_equal(wire_get_u32(body), 0);
    assert_int_equal(wire_get_u32(body), STREAM_STDOUT);
    buffer_printf(&test->output, "%.*s", (int)body->left, body->next);
}

/* The rank reads a line, and prints it with its job's name and with what its store had before. It
 * then waits for the end of its stdin. */
static void start_job(struct test_job *test, const char *name)
{
    static const char script[] = "ask() { echo \"cmd=$*\" >&$PMI_FD; read -r -u $PMI_FD; }\n"
                                 "read -r line; ask init pmi_version=1\n"
                                 "ask get key=k; before=${REPLY##*=}; ask put key=k value=$line\n"
                                 "ask get_my_kvsname; echo $line ${REPLY##*=} $before; cat";
    int ends[2];
    *test = (struct test_job){ .head.on_frame = on_agent_frame, .heartbeat.channel = &test->agent };
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    assert_int_equal(channel_open(&test->head, ends[0], ends[0], NULL), 0);
    assert_int_equal(channel_open(&test->agent, ends[1], ends[1], NULL), 0);
    struct launch_message launch = {
        .job_name = alloc_format("%s", name),
        .parent_job = alloc_format("%s", ""),
        .host_name = alloc_format("localhost"),
        .mapping = alloc_format("(vector,(0,1,1))"),
        .directory = alloc_format("/"),
        .job_size = 1,
        .merges_stderr = true,
        .rank_count = 1,
        .ranks = alloc_zeroed(1, sizeof *launch.ranks),
    };
    launch.ranks->program = alloc_zeroed(1, sizeof(struct program));
    strings_add_words(&launch.ranks->program->argv, "bash -c", " ");
    strings_add(&launch.ranks->program->argv, script);
    test->job = local_job_create(&test->heartbeat, launch, NULL, true);
}

static void check_job(struct test_job *test, const char *input, const char *expected)
{
    rank_input_give(test->job->input, input, strlen(input));
    while (!strchr(buffer_bytes(&test->output), '\n'))
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_string_equal(buffer_bytes(&test->output), expected);
}

static void destroy_job(struct test_job *test)
{
    local_job_destroy(test->job);
    channel_free(&test->agent);
    channel_free(&test->head);
    buffer_free(&test->output);
}

static void local_jobs_share_nothing_and_leave_nothing(void **state)
{
    assert_int_equal(process_prepare(), 0);
    assert_int_equal(reaper_prepare(), 0);
    assert_non_null(ev_default_loop(EVFLAG_NOENV));
    signal(SIGCHLD, SIG_DFL); /* the test reaps, as the agent does, and libev must not */
    size_t descriptors = count_descriptors();

    /* Two jobs side by side, which are destroyed while they run */
    struct test_job first, second;
    start_job(&first, "first");
    start_job(&second, "second");
    assert_int_not_equal(pmi_service_pmix_port(first.job->pmi),
                         pmi_service_pmix_port(second.job->pmi));
    check_job(&second, "b\n", "b second key_not_found\n");
    assert_false(pmi_service_is_in_use(first.job->pmi));
    check_job(&first, "a\n", "a first key_not_found\n");
    destroy_job(&first);
    destroy_job(&second);
    assert_int_equal(count_descriptors(), descriptors);

    /* A later job, which runs to its end */
    struct test_job third;
    start_job(&third, "third");
    check_job(&third, "c\n", "c third key_not_found\n");
    rank_input_give(third.job->input, "", 0);
    int status;
    struct rusage usage;
    pid_t pid = wait4(-1, &status, 0, &usage);
    assert_int_equal(pid, ranks_pid(third.job->ranks, 0));
    ranks_handle_exit(third.job->ranks, pid, status, &usage);
    while (!third.is_done)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    destroy_job(&third);

    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_false(ev_run(EV_DEFAULT, EVRUN_NOWAIT)); /* no watcher is left active */
}

static void this_machine_keeps_credentials_even_if_srun_reaches_it(void **state)
{
    struct job job = { 0 };
    struct host own = { .name = "127.0.0.1" }, other = { .name = "elsewhere" };
    assert_int_equal(launch_builder_scope(&job, &own), ENVIRONMENT_OWN_HOST);
    assert_int_equal(launch_builder_scope(&job, &other), ENVIRONMENT_PUBLIC);
    assert_true(environment_is_default("HF_TOKEN=a", ENVIRONMENT_OWN_HOST));
    assert_true(environment_is_default("KRB5CCNAME=a", ENVIRONMENT_OWN_HOST));
    assert_false(environment_is_default("CUDA_VISIBLE_DEVICES=0", ENVIRONMENT_OWN_HOST));
    job.kubernetes.is_used = true;
    assert_int_equal(launch_builder_scope(&job, &own), ENVIRONMENT_PUBLIC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostfiles_read_alike_however_they_are_saved),
        cmocka_unit_test(utf16_is_read_in_both_byte_orders),
        cmocka_unit_test(hostfiles_name_hosts_in_many_ways),
        cmocka_unit_test(a_bad_line_is_named_with_its_cause),
        cmocka_unit_test(ranks_get_the_nearest_gpus),
        cmocka_unit_test(srun_is_used_unless_the_job_cannot_or_says_not_to),
        cmocka_unit_test(this_machine_keeps_credentials_even_if_srun_reaches_it),
        cmocka_unit_test(local_jobs_share_nothing_and_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
