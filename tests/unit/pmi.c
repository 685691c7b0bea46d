#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmi/client.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_server.h"

static void check_mapping(const int *hosts, int size, const char *expected)
{
    int decoded[64];
    char *text = mapping_encode(hosts, size);
    if (expected)
        assert_string_equal(text, expected);
    assert_int_equal(mapping_decode(text, size, decoded), 0);
    assert_memory_equal(decoded, hosts, size * sizeof(int));
    free(text);
}

static void regular_mappings_are_short(void **state)
{
    check_mapping((int[]){ 0, 0, 1, 1, 2, 2 }, 6, "(vector,(0,3,2))");
    check_mapping((int[]){ 0, 1, 2, 0, 1, 2, 0 }, 7, "(vector,(0,3,1))");
    check_mapping((int[]){ 0, 0, 0, 1 }, 4, "(vector,(0,1,3),(1,1,1))");
}

static void any_mapping_survives_the_trip(void **state)
{
    unsigned seed = 1;
    for (int turn = 0; turn < 2000; turn++) {
        int hosts[64], size = 1 + rand_r(&seed) % 64, count = 1 + rand_r(&seed) % 4;
        for (int rank = 0; rank < size; rank++)
            hosts[rank] = rand_r(&seed) % count;
        check_mapping(hosts, size, NULL);
    }
}

static void malformed_mappings_are_refused(void **state)
{
    static const char *const bad[] = { "",
                                       "(vector)",
                                       "(vector,(",
                                       "(vector,(0,1",
                                       "(vector,(0,1,1)",
                                       "(vector,(0,0,1))",
                                       "(vector,(-1,1,1))",
                                       "(vector,(0,1,99999999999))" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(mapping_decode(bad[i], 2, (int[2]){ 0 }), -EPROTO);
}

static void exchange(struct store *store, const char *request, enum pmi1_event event,
                     const char *answer)
{
    struct pmi1_server *server = pmi1_server_create(
        (struct pmi1_config){ store, "job", .universe_size = 4, .program_number = 2 });
    buffer_printf(&server->input, "%s", request);
    enum pmi1_event last = pmi1_server_step(server);
    while (last == PMI1_ANSWERED && buffer_length(&server->input))
        last = pmi1_server_step(server);
    assert_int_equal(last, event);
    assert_string_equal(buffer_bytes(&server->output), answer);
    assert_int_equal(server->abort_code, event == PMI1_ABORT ? 7 : 0);
    pmi1_server_destroy(server);
}

static void each_request_has_its_answer(void **state)
{
    struct store *store = store_create();
    exchange(store, "cmd=init pmi_version=1 pmi_subversion=1\n", PMI1_INIT,
             "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    exchange(store, "cmd=get_my_kvsname\n", PMI1_ANSWERED, "cmd=my_kvsname kvsname=job\n");
    exchange(store, "cmd=get_appnum\n", PMI1_ANSWERED, "cmd=appnum appnum=2\n");
    exchange(store, "cmd=get_universe_size\n", PMI1_ANSWERED, "cmd=universe_size size=4\n");
    exchange(store, "cmd=get kvsname=job key=k\n", PMI1_ANSWERED,
             "cmd=get_result rc=-1 msg=key_not_found\n");
    exchange(store, "cmd=put key=\n", PMI1_ANSWERED, "cmd=put_result rc=-1 msg=bad_key_or_value\n");
    exchange(store, "cmd=barrier_in\n", PMI1_FENCE, "");
    exchange(store, "cmd=abort exitcode=7 message=abort\n", PMI1_ABORT, "");
    exchange(store, "cmd=finalize\n", PMI1_FINALIZE, "cmd=finalize_ack\n");
    exchange(store, "cmd=lookup_name service=a\n", PMI1_REQUEST, "");
    exchange(store, "mcmd=spawn\ntotspawns=2\nexecname=a\nendcmd\n", PMI1_ANSWERED, "");
    exchange(store, "mcmd=spawn\ntotspawns=2\nexecname=a\nendcmd\nmcmd=spawn\nexecname=b\nendcmd\n",
             PMI1_SPAWN, "");
    exchange(store, "mcmd=spawn\nnprocs=1\nendcmd\n", PMI1_MALFORMED, "");
    exchange(store, "mcmd=spawn\nlibrary=muster\nexecname=nothex\n", PMI1_MALFORMED, "");
    exchange(store, "cmd=final", PMI1_IDLE, "");
    exchange(store, "GET / HTTP/1.1\n", PMI1_MALFORMED, "");

    char endless[10000] = "";
    exchange(store, memset(endless, 'x', sizeof endless - 1), PMI1_MALFORMED, "");
    store_destroy(store);
}

static void a_journal_carries_puts_to_another_host(void **state)
{
    struct store *here = store_create(), *there = store_create();
    const char *stored = "cmd=put_result rc=0 msg=success\n";
    store_preset(here, "private", "1");
    exchange(here, "cmd=put kvsname=job key=a/b value=old\n", PMI1_ANSWERED, stored);
    exchange(here, "cmd=put kvsname=job key=a/b value=x=#$ [y]\n", PMI1_ANSWERED, stored);
    struct buffer puts = { 0 }, later = { 0 };
    store_take_journal(here, &puts);
    struct wire_reader journal = wire_reader_of(&puts);
    assert_int_equal(store_merge(there, journal), 0);
    exchange(there, "cmd=get kvsname=job key=a/b\n", PMI1_ANSWERED,
             "cmd=get_result rc=0 msg=success value=x=#$ [y]\n");
    assert_null(store_get(there, "private"));
    store_take_journal(here, &later);
    store_take_journal(there, &later);
    assert_int_equal(buffer_length(&later), 0);
    journal.left--;
    assert_int_equal(store_merge(there, journal), -EPROTO);
    buffer_free(&puts);
    store_destroy(here);
    store_destroy(there);
}

static void a_get_of_a_missing_key_waits_unless_told_not_to(void **state)
{
    struct store *store = store_create();
    struct buffer journal = { 0 };
    const char *stored = "cmd=put_result rc=0 msg=success\n";
    exchange(store, "cmd=put key=near scope=host value=1\n", PMI1_ANSWERED, stored);
    exchange(store, "cmd=put key=far value=2\n", PMI1_ANSWERED, stored);
    store_take_journal(store, &journal);
    assert_null(memmem(buffer_bytes(&journal), buffer_length(&journal), "near", 4));
    store_forget(store);
    exchange(store, "cmd=get key=far wait=no\n", PMI1_ANSWERED,
             "cmd=get_result rc=-1 msg=pending\n");

    struct pmi1_server *server = pmi1_server_create((struct pmi1_config){ .store = store });
    buffer_printf(&server->input, "cmd=get key=far\ncmd=get key=near\ncmd=get key=none\n");
    for (int fetch = 0; fetch < 2; fetch++) {
        while (pmi1_server_step(server))
            continue;
        assert_true(server->lacks_key);
        assert_string_equal(server->key, fetch ? "none" : "far");
        assert_int_equal(store_merge(store, wire_reader_of(&journal)), 0);
        store_note_fetched(store, server->key, false);
    }
    assert_int_equal(pmi1_server_step(server), PMI1_ANSWERED);
    assert_string_equal(buffer_bytes(&server->output), "cmd=get_result rc=0 msg=success value=2\n"
                                                       "cmd=get_result rc=0 msg=success value=1\n"
                                                       "cmd=get_result rc=-1 msg=key_not_found\n");
    assert_true(store_lacks(store, "other"));
    store_note_fetched(store, "far", true);
    assert_false(store_lacks(store, "other"));
    pmi1_server_destroy(server);
    buffer_free(&journal);
    store_destroy(store);
}

static void a_fatal_message_flushes_output_and_aborts_the_job(void **state)
{
    static const char answers[] = "cmd=response_to_init\ncmd=my_kvsname kvsname=job\n"
                                  "cmd=get_result value=(vector,(0,1,1))\n";
    int ends[2], status;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) | fflush(NULL), 0);
    assert_int_equal(write(ends[0], answers, strlen(answers)), strlen(answers));
    pid_t child = fork();
    if (child == 0) {
        struct pmi_job job;
        struct cause cause;
        if (dup2(ends[1], STDERR_FILENO) < 0 || setenv("PMI_FD", "2", 1) ||
            setenv("PMI_SIZE", "1", 1) || setenv("PMI_RANK", "0", 1) ||
            pmi_client_open("standard", &job, &cause) < 0)
            _exit(2);
        fputs("last words\n", fdopen(ends[1], "w"));
        message_fatal("no way on");
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    char text[512] = "";
    assert_true(read(ends[0], text, sizeof text - 1) > 0);
    assert_contains(text, "muster: no way on\nlast words\ncmd=abort exitcode=1\n");
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regular_mappings_are_short),
        cmocka_unit_test(any_mapping_survives_the_trip),
        cmocka_unit_test(malformed_mappings_are_refused),
        cmocka_unit_test(each_request_has_its_answer),
        cmocka_unit_test(a_journal_carries_puts_to_another_host),
        cmocka_unit_test(a_get_of_a_missing_key_waits_unless_told_not_to),
        cmocka_unit_test(a_fatal_message_flushes_output_and_aborts_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
