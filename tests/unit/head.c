/* head.c - runs real attempts one after another in one process, with real agents and ranks.
 * Scripts stand in for ssh and kubectl, and start their agents on this machine. */
#include "tests/unit/unit.h"

#include <ev.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "launcher/control/control.h"
#include "launcher/head/backend/watchdog.h"
#include "launcher/head/head.h"
#include "launcher/head/stdio/writer.h"
#include "launcher/job/options.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

/* Every job leaves a summary, and each rank's stdout in a file. Agents connect back by loopback. */
#define COMMON_OPTIONS "--summary summary -outfile-pattern out.%r --mca oob_tcp_if_include lo "

static struct {
    char folder[32];
    size_t descriptors; /* open before the head existed */
    struct head *head;
} fixture;

static size_t count_descriptors(void)
{
    glob_t found;
    assert_int_equal(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);
}

static bool file_has(const char *path, const char *part)
{
    struct buffer text = { 0 };
    assert_int_equal(buffer_read_file(&text, path, 1 << 20), 0);
    bool found = strstr(buffer_bytes(&text), part);
    buffer_free(&text);
    return found;
}

static void parse(const char *line, struct job *job)
{
    struct strings words = { 0 };
    struct cause cause;
    strings_add_words(&words, line, " ");
    /* The parser may rearrange the array that it is given. */
    char **copy = alloc_zeroed(words.count + 1, sizeof *copy);
    memcpy(copy, words.items, words.count * sizeof *copy);
    if (options_parse(copy, job, &cause) < 0)
        fail_msg("%s", cause.text);
    free(copy);
    strings_free(&words);
}

/* Returns how many descriptors are open afterwards. No child may be left, not even a zombie. */
static size_t run_attempt(struct job *job, int expected_status)
{
    assert_int_equal(head_run(fixture.head, job), expected_status);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    return count_descriptors();
}

static int set_up(void **state)
{
    snprintf(fixture.folder, sizeof fixture.folder, "/tmp/muster-unit-XXXXXX");
    assert_non_null(mkdtemp(fixture.folder));
    assert_int_equal(chdir(fixture.folder), 0);
    fixture.descriptors = count_descriptors();
    fixture.head = head_create();
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

/* With the head gone, the event loop must have no watcher, and own the only new descriptors. */
static int tear_down(void **state)
{
    assert_int_equal(nftw(fixture.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    head_destroy(fixture.head);
    assert_false(ev_run(EV_DEFAULT, EVRUN_NOWAIT));
    ev_loop_destroy(EV_DEFAULT);
    assert_int_equal(count_descriptors(), fixture.descriptors);
    return 0;
}

static void a_second_attempt_inherits_nothing_from_a_failed_one(void **state)
{
    /* With no stdin, the agent has to connect back. */
    write_file("rsh", "#!/bin/sh\nshift 2; exec /proc/$PPID/exe \"$@\" </dev/null\n");
    /* Both ranks publish a name. The first time, rank 0 then fails while rank 1 is in a fence. */
    write_file("rank", "#!/bin/bash\n"
                       "ask() { echo \"cmd=$*\" >&$PMI_FD; read -ru $PMI_FD; echo \"$REPLY\"; }\n"
                       "ask init pmi_version=1 pmi_subversion=1\n"
                       "ask publish_name service=of$PMI_RANK port=here\n"
                       "[ -e second ] && ask barrier_in && ask finalize && exit\n"
                       "if [ $PMI_RANK = 1 ]; then\n"
                       "    echo cmd=barrier_in >&$PMI_FD\n"
                       "    ask lookup_name service=of1\n"
                       "    touch entered; exec sleep 600\n"
                       "fi\n"
                       "until [ -e entered ]; do sleep 0.01; done; exit 3\n");
    struct job job;
    parse(COMMON_OPTIONS "-H localhost,elsewhere --mca plm_rsh_agent ./rsh ./rank", &job);

    size_t descriptors = run_attempt(&job, 3);
    assert_true(file_has("summary", "rank 0 on localhost exited with status 3"));
    assert_true(file_has("summary", "\"signal\": \"SIGTERM\""));
    assert_true(file_has("out.1", "cmd=lookup_result port=here"));

    write_file("second", "");
    assert_int_equal(run_attempt(&job, 0), descriptors);
    assert_true(file_has("summary", "\"first_failure\": null"));
    assert_false(file_has("summary", "SIGTERM"));
    assert_true(file_has("out.0", "cmd=publish_result rc=0 msg=success\ncmd=barrier_out\n"));
    assert_true(file_has("out.1", "cmd=publish_result rc=0 msg=success\ncmd=barrier_out\n"));
    options_free(&job);
}

static void another_job_runs_after_one_that_never_reached_its_host(void **state)
{
    write_file("rsh", "#!/bin/sh\nexec sleep 600\n");
    struct job job;
    parse(COMMON_OPTIONS "--timeout 1 -H localhost,elsewhere --mca plm_rsh_agent ./rsh true", &job);
    size_t descriptors = run_attempt(&job, STATUS_TIMEOUT);
    options_free(&job);

    parse(COMMON_OPTIONS "-H localhost:3 printenv PMI_SIZE", &job);
    assert_int_equal(run_attempt(&job, 0), descriptors);
    assert_true(file_has("out.2", "3\n"));
    options_free(&job);
}

static void each_attempt_lists_the_pods_afresh(void **state)
{
    write_file("kubectl", "#!/bin/sh\n"
                          "[ $1 = get ] && exec cat pods\n"
                          "POD=$3 exec /proc/$PPID/exe " AGENT_OPTION "\n");
    struct job job;
    parse(COMMON_OPTIONS "--mca kubectl ./kubectl --pods app=test -N 1 printenv POD", &job);

    write_file("pods", "ADDED old-0 ready  \nADDED old-1 ready  \n");
    size_t descriptors = run_attempt(&job, 0);
    assert_true(file_has("out.0", "old-0\n") && file_has("out.1", "old-1\n"));

    write_file("pods", "ADDED new-0 ready  \n");
    assert_int_equal(run_attempt(&job, 0), descriptors);
    assert_true(file_has("out.0", "new-0\n"));
    assert_false(file_has("summary", "old-"));
    options_free(&job);
}

static void keep_error(void *kept, int error)
{
    if (error)
        *(int *)kept = error;
}

static void break_loop(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    ev_break(loop, EVBREAK_ALL);
}

/* Otherwise mpirun could exit with status 0 between the failure and its report. */
static void the_writer_is_not_idle_until_a_failure_is_reported(void **state)
{
    static const char bytes[4096];
    int error = 0, full = open("/dev/full", O_WRONLY);
    struct writer *writer = writer_create(keep_error, &error);
    while (writer_has_room(writer))
        writer_write(writer, full, bytes, sizeof bytes);
    /* The loop starts the thread, and is left before it can see a report. */
    ev_prepare leave;
    ev_prepare_init(&leave, break_loop);
    ev_prepare_start(EV_DEFAULT, &leave);
    ev_run(EV_DEFAULT, 0);
    ev_prepare_stop(EV_DEFAULT, &leave);
    while (!writer_has_room(writer))
        sched_yield();
    assert_int_equal(error, 0);
    assert_false(writer_is_idle(writer));
    ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_int_equal(error, ENOSPC);
    assert_true(writer_is_idle(writer));
    writer_destroy(writer);
    close(full);
}

static void a_launch_agent_keeps_the_words_before_the_daemon(void **state)
{
    char *words[] = { "-H", "a", "--launch-agent", "enter 'an image' /opt/bin/orted", "x", NULL };
    struct job job;
    struct cause cause;
    assert_int_equal(options_parse(words, &job, &cause), 0);
    assert_int_equal(job.launch_agent.count, 2);
    assert_string_equal(job.launch_agent.items[0], "enter");
    assert_string_equal(job.launch_agent.items[1], "an image");
    options_free(&job);
}

/* The head starts agents by running its own program, so this one hands them to the real mpirun. */
static int become_agent(char **argv)
{
    char *own = alloc_format("%s", process_own_path());
    char *mpirun = alloc_format("%s/../../mpirun", dirname(own));
    execv(mpirun, argv);
    message_fatal("cannot run %s: %s", mpirun, strerror(errno));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], AGENT_OPTION) == 0)
        return become_agent(argv);
    if (argc > 1) /* Any other argument must not start the tests again. */
        return strcmp(argv[1], WATCHDOG_OPTION) == 0 ? watchdog_run() : 2;
    if (process_prepare() < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(a_second_attempt_inherits_nothing_from_a_failed_one),
        TEST(another_job_runs_after_one_that_never_reached_its_host),
        TEST(each_attempt_lists_the_pods_afresh),
        TEST(the_writer_is_not_idle_until_a_failure_is_reported),
        cmocka_unit_test(a_launch_agent_keeps_the_words_before_the_daemon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
