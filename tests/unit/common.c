#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cgroup.h"
#include "common/connect_race.h"
#include "common/hash.h"
#include "common/idmap.h"
#include "common/listener.h"
#include "common/netaddr.h"
#include "common/peer_map.h"
#include "common/proc_table.h"
#include "common/settings.h"
#include "common/text.h"
#include "common/wire.h"
#include "tests/other_job.h"

static void a_buffer_keeps_its_bytes_in_order(void **state)
{
    struct buffer buffer = { 0 };
    unsigned seed = 1;
    unsigned char written = 0, read = 0;
    for (int turn = 0; turn < 2000; turn++) {
        for (int n = rand_r(&seed) % 300; n > 0; n--, written++)
            buffer_append(&buffer, &written, 1);
        size_t taken = min_size(rand_r(&seed) % 300, buffer_length(&buffer));
        for (size_t i = 0; i < taken; i++)
            assert_int_equal((unsigned char)buffer_bytes(&buffer)[i], read++);
        buffer_consume(&buffer, taken);
    }
    buffer_free(&buffer);
}

static void a_reader_fails_at_every_cut(void **state)
{
    struct buffer buffer = { 0 };
    wire_put_u32(&buffer, 7);
    wire_put_text(&buffer, "text");
    for (size_t length = 0; length <= buffer_length(&buffer); length++) {
        struct wire_reader reader = { buffer_bytes(&buffer), length, false };
        int number = wire_get_below(&reader, 8);
        const char *text = wire_get_text(&reader);
        assert_int_equal(reader.failed, length < buffer_length(&buffer));
        assert_int_equal(number, length < 4 ? 0 : 7);
        assert_string_equal(text, reader.failed ? "" : "text");
    }
    struct wire_reader reader = wire_reader_of(&buffer);
    assert_int_equal(wire_get_below(&reader, 7), 0);
    assert_true(reader.failed);
    buffer_free(&buffer);
}

static void numbers_are_read_whole(void **state)
{
    static const char *const bad[] = {
        NULL, "", " 1", "1 ", "1x", "+1", "0x1", "1.0", "11", "-6", "99999999999999999999999"
    };
    int value = 3;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_to_int(bad[i], -5, 10, &value));
    assert_int_equal(value, 3);
    assert_true(text_to_int("010", -5, 10, &value) && value == 10);
    assert_true(text_to_int("-5", -5, 10, &value) && value == -5);
}

static void the_hash_is_fnv1a(void **state)
{
    assert_int_equal(hash_fnv1a(""), 0x811c9dc5);
    assert_int_equal(hash_fnv1a("a"), 0xe40c292c);
    assert_int_equal(hash_fnv1a("foobar"), 0xbf9cf968);
}

static void words_are_quoted_as_in_a_shell(void **state)
{
    static const char *const expected[] = { "a b", "c'd\"", "", "e f#g", "$h\\n", "i\\" };
    struct strings words = { 0 };
    assert_true(strings_add_quoted(&words, " 'a b'\tc\"'d\\\"\" '' e\\ f#g $h\\n 'i\\' # 'j"));
    assert_int_equal(words.count, COUNT_OF(expected));
    for (size_t i = 0; i < words.count; i++)
        assert_string_equal(words.items[i], expected[i]);
    assert_false(strings_add_quoted(&words, "it's"));
    strings_free(&words);
}

static void interfaces_are_chosen_by_name_or_subnet(void **state)
{
    static const char *const cases[][3] = {
        { "", "", "lo eth0 eth1 " },
        { "eth1", "", "lo eth1 " },
        { "10.1.0.0/16", "", "lo eth0 " },
        { "fd00::/8,x", "", "lo eth1 " },
        { "absent", "", "lo eth0 eth1 " },
        { "", "lo,eth0", "lo eth1 " },
        { "lo", "", "lo " },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct netaddr_interface list[] = { { .name = "lo" },
                                            { .name = "eth0" },
                                            { .name = "eth1" } };
        assert_true(netaddr_parse("127.0.0.1", &list[0].address) &&
                    netaddr_parse("10.1.2.3", &list[1].address) &&
                    netaddr_parse("fd12::1", &list[2].address));
        struct buffer kept = { 0 };
        int count = netaddr_filter(list, COUNT_OF(list), cases[i][0], cases[i][1]);
        for (int j = 0; j < count; j++)
            buffer_printf(&kept, "%s ", list[j].name);
        assert_string_equal(buffer_bytes(&kept), cases[i][2]);
        buffer_free(&kept);
    }
}

static void malformed_subnets_and_ports_are_noticed(void **state)
{
    assert_true(
        netaddr_filter_is_valid("eth0.100,eth0:1, 10.1.0.0/16,10.1.2.3,10.2/16,fd00::/8,::/0"));
    static const char *const subnets[] = { "10.1.0.0/33",   "10.1.0.0.0/24", "10.1.0.0/", "eth0/8",
                                           "lo,fd00::/129", "10.1.0.256",    "/" };
    for (size_t i = 0; i < COUNT_OF(subnets); i++)
        assert_false(netaddr_filter_is_valid(subnets[i]));
    assert_true(netaddr_ports_are_valid("0:0,1-65535, 7,8 : 9"));
    assert_true(netaddr_ports_are_valid("-1"));
    static const char *const ports[] = {
        "9:8", "1:65536", "1:", ":1", "-2", "1:2:3", "1,,2", "x", "1:00000000000002x"
    };
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        assert_false(netaddr_ports_are_valid(ports[i]));
}

static void stale_ids_find_nothing(void **state)
{
    struct idmap map = { 0 };
    int fixed, first, second;
    idmap_place(&map, 5, 1, &fixed);
    uint32_t old = idmap_add(&map, 1, &first);
    assert_null(idmap_find(&map, old, 2));
    idmap_remove(&map, old);
    assert_null(idmap_find(&map, old, 1));
    uint32_t slots = map.count;
    for (int i = 0; i < 1000000; i++) {
        uint32_t newer = idmap_add(&map, 1, &second);
        assert_null(idmap_find(&map, old, 1));
        assert_ptr_equal(idmap_find(&map, newer, 1), &second);
        idmap_remove(&map, newer);
    }
    assert_int_equal(map.count, slots);
    assert_null(idmap_find(&map, 4, 1));
    assert_ptr_equal(idmap_find(&map, 5, 1), &fixed);
    idmap_free(&map);
}

/* The first objects keep the lowest ids, which are then in the way when the second lap begins. */
static void ids_survive_growth_and_a_new_lap(void **state)
{
    enum { KEPT = 100, ALL = 5000, BEFORE_THE_END = 1000 };
    static uint32_t ids[ALL];
    struct idmap map = { 0 };
    for (int i = 0; i < ALL; i++) {
        if (i == KEPT)
            map.next = IDMAP_ID_LIMIT - BEFORE_THE_END;
        ids[i] = idmap_add(&map, 1 + i % 2, &ids[i]);
        assert_in_range(ids[i], IDMAP_FIRST_ID, IDMAP_ID_LIMIT - 1);
    }
    assert_int_equal(map.laps, 2);
    assert_in_range(map.count, ALL, 4 * ALL);
    for (int i = 0; i < ALL; i++) {
        assert_ptr_equal(idmap_find(&map, ids[i], 1 + i % 2), &ids[i]);
        idmap_remove(&map, ids[i]);
    }
    for (uint32_t i = 0; i < map.count; i++)
        assert_int_equal(map.slots[i].kind, 0);
    idmap_free(&map);
}

static void a_process_table_finds_only_the_names_that_it_has(void **state)
{
    struct proc_table *procs = proc_table_create((struct proc_name){ 7, 1 }, 2, (int[]){ 0, 1 });
    assert_int_equal(add_other_job(procs, 3, 3, (int[]){ 1, 1, 2 }), 2);
    assert_true(procs->self == 1 && procs->world_size == 2 && procs->count == 5);
    for (int peer = 0; peer < procs->count; peer++) {
        assert_int_equal(proc_table_find(procs, proc_name_of(procs, peer)), peer);
        assert_int_equal(proc_is_local(procs, peer), peer >= 1 && peer <= 3);
    }
    const struct proc_name unknown[] = {
        { 7, 2 }, { 7, -1 }, { 3, 3 }, { 3, INT32_MAX }, { 4, 0 }
    };
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_int_equal(proc_table_find(procs, unknown[i]), PROC_UNKNOWN);
    proc_table_destroy(procs);
}

static void a_peer_map_keeps_its_items_as_it_grows(void **state)
{
    static char items[3000];
    struct peer_map map = { 0 };
    for (int peer = 0; peer < 3000; peer = peer < 20 ? peer + 2 : 2 * peer + 6) {
        assert_null(peer_map_get(&map, peer));
        peer_map_put(&map, peer, &items[peer]);
        assert_null(peer_map_get(&map, peer + 1));
    }
    for (int peer = 0; peer < 3000; peer = peer < 20 ? peer + 2 : 2 * peer + 6)
        assert_ptr_equal(peer_map_get(&map, peer), &items[peer]);
    peer_map_free(&map);
}

static void the_tightest_quota_counts(void **state)
{
    static const struct {
        const char *membership;
        int cpus;
    } cases[] = {
        { "0::/pod/box\n", 3 },        /* the parent's 2.5, though its own is "max" */
        { "0::/\n", INT_MAX },         /* none */
        { "4:cpu,cpuacct:/box\n", 1 }, /* half a CPU */
        { "4:cpu:/not/mounted\n", 4 }, /* a container sees only its own, as the root */
        { "3:cpuset:/box\njunk\n", INT_MAX },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            cgroup_cpu_quota(&(struct cgroups){ cases[i].membership, "fixtures/cgroup" }),
            cases[i].cpus);
}

static void the_nearest_count_of_oom_kills_is_read(void **state)
{
    static const struct {
        const char *membership;
        long kills;
    } cases[] = {
        { "0::/pod/box\n", 2 },
        { "0::/pod/without/controller\n", 7 },
        { "5:memory:/box\n0::/\n", 4 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            cgroup_oom_kills(&(struct cgroups){ cases[i].membership, "fixtures/cgroup" }),
            cases[i].kills);
}

static void write_sample(const char *root, const char *group, const char *file, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, group);
    assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
    snprintf(path, sizeof path, "%s/%s/%s", root, group, file);
    FILE *stream = fopen(path, "w");
    assert_non_null(stream);
    assert_true(fputs(text, stream) >= 0 && fclose(stream) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static void the_kill_of_a_whole_cgroup_is_told_from_other_kills(void **state)
{
#define EVENTS(kills, groups) "oom 9\noom_kill " #kills "\noom_group_kill " #groups "\n"
#define OLD_EVENTS(kills) "oom 9\noom_kill " #kills "\n"
    static const struct {
        const char *is_whole, *before;
        const char *scope_after, *slice_after;
        enum { STAYS, REMOVED, MADE_AGAIN } fate;
        bool was_killed;
    } cases[] = {
        { "1\n", EVENTS(3, 1), EVENTS(3, 1), EVENTS(3, 1), STAYS, false },
        { "1\n", EVENTS(3, 1), EVENTS(7, 2), EVENTS(7, 2), STAYS, true },
        { "0\n", EVENTS(3, 1), NULL, EVENTS(7, 2), REMOVED, false },
        { "1\n", EVENTS(3, 1), EVENTS(3, 1), EVENTS(7, 2), STAYS, false }, /* a sibling */
        { "1\n", EVENTS(3, 1), NULL, EVENTS(7, 2), REMOVED, true },
        { "1\n", EVENTS(3, 1), NULL, EVENTS(4, 1), REMOVED, false }, /* a single process */
        { "1\n", EVENTS(3, 1), EVENTS(0, 0), EVENTS(7, 2), MADE_AGAIN, true },
        { "1\n", OLD_EVENTS(3), OLD_EVENTS(3), OLD_EVENTS(4), STAYS, false },
        { "1\n", OLD_EVENTS(3), NULL, OLD_EVENTS(7), REMOVED, true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char root[] = "/tmp/muster-cgroups-XXXXXX", scope[PATH_MAX], gone[PATH_MAX];
        assert_non_null(mkdtemp(root));
        write_sample(root, "slice", "memory.events", cases[i].before);
        write_sample(root, "slice/a scope", "memory.events", cases[i].before);
        write_sample(root, "slice/a scope", "memory.oom.group", cases[i].is_whole);
        char *mark = cgroup_mark_kills(&(struct cgroups){ "0::/slice/a scope/leaf\n", root });
        assert_int_equal(*mark != '\0', *cases[i].is_whole == '1');

        snprintf(scope, sizeof scope, "%s/slice/a scope", root);
        snprintf(gone, sizeof gone, "%s/gone", root); /* cgroupfs does not reuse an inode */
        assert_true(cases[i].fate == STAYS || rename(scope, gone) == 0);
        if (cases[i].scope_after)
            write_sample(root, "slice/a scope", "memory.events", cases[i].scope_after);
        write_sample(root, "slice", "memory.events", cases[i].slice_after);
        assert_int_equal(cgroup_was_killed(mark), cases[i].was_killed);
        free(mark);
        assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    }
    static const char *const malformed[] = { "", "\n", "1", "1 2", "1 2 ", "x y /", "0 -1 /" };
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(cgroup_was_killed(malformed[i]));
}

static int clear_settings(void **state)
{
    settings_reset();
    return clearenv();
}

static void put(const char *variable, const char *value)
{
    assert_int_equal(setenv(variable, value, true), 0);
}

static void settings_change_only_when_they_are_loaded(void **state)
{
    struct cause cause;
    static char assignment[] = "MUSTER_SPIN_US=7";
    assert_int_equal(putenv(assignment), 0);
    assert_int_equal(settings_load(&cause), 0);
    assignment[sizeof assignment - 2] = '8';
    put("MUSTER_GPU", "off");
    const char *first = setting_text(SETTING_SPIN_US);
    assert_int_equal(setting_number(SETTING_SPIN_US), 7);
    assert_true(setting_is_on(SETTING_GPU));

    assert_int_equal(settings_load(&cause), 0);
    assert_int_equal(setting_number(SETTING_SPIN_US), 8);
    assert_false(setting_is_on(SETTING_GPU));
    assert_string_equal(first, "7");

    put("MUSTER_SPIN_US", "7");
    settings_invalidate();
    assert_ptr_equal(setting_text(SETTING_SPIN_US), first);
}

static void the_strongest_name_of_a_setting_counts(void **state)
{
    static const char *const weakest_first[] = { "HYDRA_LAUNCHER_EXEC", "OMPI_MCA_plm_ssh_agent",
                                                 "PRTE_MCA_plm_rsh_agent", "OMPI_MCA_plm_rsh_agent",
                                                 "MUSTER_PLM_RSH_AGENT" };
    assert_string_equal(setting_text(SETTING_RSH_AGENT), "");
    for (size_t i = 0; i < COUNT_OF(weakest_first); i++) {
        put(weakest_first[i], weakest_first[i]);
        settings_invalidate();
        assert_string_equal(setting_text(SETTING_RSH_AGENT), weakest_first[i]);
    }
}

static void the_launcher_sees_its_own_changes_to_settings(void **state)
{
    put("HYDRA_LAUNCHER_EXEC", "srun");
    assert_string_equal(setting_text(SETTING_RSH_AGENT), "srun");
    setting_ignore_whole_variables(SETTING_RSH_AGENT);
    assert_string_equal(setting_text(SETTING_RSH_AGENT), "");
    assert_int_equal(setting_export("plm_ssh_agent", "first", false), 0);
    assert_int_equal(setting_export("plm_rsh_agent", "second", false), 0);
    assert_string_equal(setting_text(SETTING_RSH_AGENT), "first");
    put("MUSTER_PLM_RSH_AGENT", "third");
    assert_int_equal(setting_export("orte_rsh_agent", "fourth", true), 0);
    assert_string_equal(setting_text(SETTING_RSH_AGENT), "fourth");
}

static void loading_refuses_a_malformed_setting(void **state)
{
    struct cause cause;
    put("MUSTER_GRACE", "10s");
    assert_int_equal(settings_load(&cause), -EINVAL);
    assert_contains(cause.text, "grace needs a whole number from 0 to 86400, not '10s'");
    put("MUSTER_GRACE", "");
    put("MPICH_PORT_RANGE", "9:8");
    assert_int_equal(settings_load(&cause), -EINVAL);
    assert_contains(cause.text, "port_range needs ports");
    assert_int_equal(setting_number(SETTING_GRACE), 10);
}

static void *count_wrong_readings(void *count)
{
    for (int turn = 0; turn < 20000; turn++)
        *(int *)count += strcmp(setting_text(SETTING_BTL), "self,tcp") != 0;
    return NULL;
}

static void settings_can_be_read_while_they_are_loaded(void **state)
{
    put("MUSTER_BTL", "self,tcp");
    pthread_t readers[2];
    int wrong[2] = { 0 };
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_int_equal(pthread_create(&readers[i], NULL, count_wrong_readings, &wrong[i]), 0);
    for (int turn = 0; turn < 200; turn++)
        assert_int_equal(settings_load(&(struct cause){ "" }), 0);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        assert_int_equal(pthread_join(readers[i], NULL), 0);
        assert_int_equal(wrong[i], 0);
    }
}

enum { PATIENCE_MS = 10000 };

/* A listener on loopback, and what it last returned. */
struct test_server {
    struct listener *listener;
    struct sockaddr_in address;
    struct listener_hello hello;
};

static struct test_server open_server(struct listener_options options)
{
    struct test_server server = { .address = { .sin_family = AF_INET,
                                               .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
    struct sockaddr *address = (struct sockaddr *)&server.address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, address, sizeof server.address), 0);
    assert_int_equal(listen(fd, SOMAXCONN), 0);
    assert_int_equal(getsockname(fd, address, &(socklen_t){ sizeof server.address }), 0);
    assert_int_equal(listener_create(fd, options, &server.listener), 0);
    return server;
}

static int connect_to(const struct test_server *server)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&server->address, sizeof server->address), 0);
    return fd;
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) == 1;
}

static int accept_when_ready(struct test_server *server, int max_pending)
{
    assert_true(is_readable(listener_fd(server->listener), PATIENCE_MS));
    return listener_accept(server->listener, max_pending, &server->hello);
}

static int connect_silently(struct test_server *server, int max_pending)
{
    int fd = connect_to(server);
    assert_int_equal(accept_when_ready(server, max_pending), -EAGAIN);
    return fd;
}

static void say(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void expect_to_read(int fd, const char *text)
{
    char bytes[16] = "";
    assert_true(is_readable(fd, PATIENCE_MS));
    assert_int_equal(read(fd, bytes, sizeof bytes - 1), strlen(text));
    assert_string_equal(bytes, text);
    close(fd);
}

static void expect_hangup(int fd)
{
    expect_to_read(fd, "");
}

static void a_listener_reads_a_whole_hello_and_no_more(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    int client = connect_silently(&server, 1);
    say(client, "hel");
    assert_int_equal(accept_when_ready(&server, 1), -EAGAIN);
    say(client, "lo, more");
    int fd = accept_when_ready(&server, 1);
    assert_int_equal(server.hello.length, 5);
    assert_memory_equal(server.hello.bytes, "hello", 5);
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_false(is_readable(listener_fd(server.listener), 0));
    expect_to_read(fd, ", more");
    close(client);

    close(connect_silently(&server, 1));
    assert_int_equal(accept_when_ready(&server, 1), -EAGAIN);
    assert_false(listener_evict_oldest(server.listener));
    listener_destroy(server.listener);
}

static void a_listener_that_peeks_leaves_the_hello_unread(void **state)
{
    struct test_server server = open_server((struct listener_options){
        .hello_length = LISTENER_MAX_HELLO, .peeks = true, .gives_blocking_sockets = true });
    int client = connect_silently(&server, 1);
    say(client, "hello");
    int fd = accept_when_ready(&server, 1);
    assert_int_equal(server.hello.length, 5);
    assert_memory_equal(server.hello.bytes, "hello", 5);
    assert_false(fcntl(fd, F_GETFL) & O_NONBLOCK);
    expect_to_read(fd, "hello");
    close(client);
    listener_destroy(server.listener);
}

static void a_listener_evicts_the_oldest_silent_connection(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    int first = connect_silently(&server, 2), second = connect_silently(&server, 2);
    assert_false(is_readable(first, 0));
    int third = connect_silently(&server, 2);
    expect_hangup(first);
    assert_false(is_readable(second, 0));
    listener_destroy(server.listener);
    expect_hangup(second);
    expect_hangup(third);
}

/* Returns the limit that applied until now. */
static struct rlimit forbid_more_descriptors(void)
{
    int lowest_free = dup(STDOUT_FILENO);
    close(lowest_free);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free, usual.rlim_max }), 0);
    return usual;
}

static void a_listener_makes_room_when_descriptors_run_out(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    int silent = connect_silently(&server, 9), client = connect_to(&server);
    int late = socket(AF_INET, SOCK_STREAM, 0);
    struct rlimit usual = forbid_more_descriptors();

    say(client, "hello");
    int fd;
    while ((fd = accept_when_ready(&server, 9)) == -EAGAIN)
        continue;
    assert_int_equal(connect(late, (struct sockaddr *)&server.address, sizeof server.address), 0);
    assert_int_equal(accept_when_ready(&server, 9), -EMFILE);

    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    expect_hangup(silent);
    assert_int_equal(close(fd), 0);
    expect_hangup(client);
    close(late);
    listener_destroy(server.listener);
}

/* A race with `count` attempts, all of which lead to the server. */
static struct connect_race race_to(const struct test_server *server, int count)
{
    struct connect_race race = { .epoll = epoll_create1(0),
                                 .port = ntohs(server->address.sin_port),
                                 .hello = "hello",
                                 .hello_length = 5 };
    memcpy(&race.reply, "the right token!", sizeof race.reply);
    struct in6_addr loopback;
    assert_true(netaddr_parse("127.0.0.1", &loopback));
    while (race.count < count)
        connect_race_add(&race, &loopback);
    return race;
}

static struct connect_attempt *advance_when_ready(struct connect_race *race)
{
    struct epoll_event event;
    assert_int_equal(epoll_wait(race->epoll, &event, 1, PATIENCE_MS), 1);
    assert_ptr_equal(event.data.ptr, race);
    return connect_race_advance(race);
}

/* Returns the server's end of the attempt that was just started, once its hello has arrived. */
static int accept_attempt(struct test_server *server, struct connect_race *race)
{
    assert_null(advance_when_ready(race));
    int fd;
    while ((fd = accept_when_ready(server, 1)) == -EAGAIN)
        continue;
    assert_memory_equal(server->hello.bytes, "hello", 5);
    return fd;
}

static void the_attempt_that_gets_the_right_reply_wins_a_race(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    struct connect_race race = race_to(&server, 4);
    int ends[3];
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        connect_race_start_next(&race);
        ends[i] = accept_attempt(&server, &race);
    }
    assert_int_equal(connect_race_count(&race, CONNECT_AWAITING_REPLY), 3);

    say(ends[1], "the wrong token!");
    assert_ptr_equal(advance_when_ready(&race), &race.attempts[1]);
    assert_int_equal(race.attempts[1].error, CONNECT_WRONG_REPLY);
    expect_hangup(ends[1]);

    say(ends[2], "the right ");
    assert_null(advance_when_ready(&race));
    say(ends[2], "token!, more");
    assert_ptr_equal(advance_when_ready(&race), &race.attempts[2]);
    assert_int_equal(race.attempts[2].state, CONNECT_WON);
    int fd = connect_race_finish(&race);
    assert_false(is_readable(race.epoll, 0));
    expect_to_read(fd, ", more");
    expect_hangup(ends[0]);
    assert_int_equal(race.attempts[3].starts, 0);
    close(ends[2]);
    close(race.epoll);
    listener_destroy(server.listener);
}

static void a_race_tells_refusals_from_other_failures(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    struct connect_race race = race_to(&server, 1);
    struct connect_attempt *attempt = &race.attempts[0];
    for (int refusals = 1; refusals <= 2; refusals++) {
        assert_true(connect_race_start(&race, attempt));
        int end = accept_attempt(&server, &race);
        say(end, "the wrong token!");
        assert_ptr_equal(advance_when_ready(&race), attempt);
        assert_int_equal(attempt->refusals, refusals);
        expect_hangup(end);
    }

    assert_true(connect_race_start(&race, attempt));
    close(accept_attempt(&server, &race));
    assert_ptr_equal(advance_when_ready(&race), attempt);
    assert_int_equal(attempt->error, CONNECT_NO_REPLY);
    assert_int_equal(attempt->refusals, 0);

    assert_true(connect_race_start(&race, attempt));
    int end = accept_attempt(&server, &race);
    connect_race_abandon(&race, attempt, ETIMEDOUT);
    expect_hangup(end);
    assert_int_equal(attempt->error, ETIMEDOUT);
    assert_int_equal(attempt->starts, 4);
    assert_int_equal(connect_race_finish(&race), -1);
    close(race.epoll);
    listener_destroy(server.listener);
}

static void a_race_takes_a_descriptor_from_a_silent_connection(void **state)
{
    struct test_server server = open_server((struct listener_options){ .hello_length = 5 });
    struct connect_race race = race_to(&server, 3);
    race.listener = server.listener;
    int silent = connect_silently(&server, 1);
    struct rlimit usual = forbid_more_descriptors();
    connect_race_start_next(&race);
    connect_race_start_next(&race);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);

    expect_hangup(silent);
    assert_int_equal(race.attempts[0].state, CONNECT_CONNECTING);
    assert_int_equal(race.attempts[1].error, EMFILE);
    assert_int_equal(race.attempts[2].error, EMFILE);
    assert_int_equal(connect_race_finish(&race), -1);
    close(race.epoll);
    listener_destroy(server.listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_keeps_its_bytes_in_order),
        cmocka_unit_test(a_reader_fails_at_every_cut),
        cmocka_unit_test(numbers_are_read_whole),
        cmocka_unit_test(the_hash_is_fnv1a),
        cmocka_unit_test(words_are_quoted_as_in_a_shell),
        cmocka_unit_test(interfaces_are_chosen_by_name_or_subnet),
        cmocka_unit_test(malformed_subnets_and_ports_are_noticed),
        cmocka_unit_test(stale_ids_find_nothing),
        cmocka_unit_test(ids_survive_growth_and_a_new_lap),
        cmocka_unit_test(a_process_table_finds_only_the_names_that_it_has),
        cmocka_unit_test(a_peer_map_keeps_its_items_as_it_grows),
        cmocka_unit_test(the_tightest_quota_counts),
        cmocka_unit_test(the_nearest_count_of_oom_kills_is_read),
        cmocka_unit_test(the_kill_of_a_whole_cgroup_is_told_from_other_kills),
        cmocka_unit_test_setup(settings_change_only_when_they_are_loaded, clear_settings),
        cmocka_unit_test_setup(the_strongest_name_of_a_setting_counts, clear_settings),
        cmocka_unit_test_setup(the_launcher_sees_its_own_changes_to_settings, clear_settings),
        cmocka_unit_test_setup(loading_refuses_a_malformed_setting, clear_settings),
        cmocka_unit_test_setup(settings_can_be_read_while_they_are_loaded, clear_settings),
        cmocka_unit_test(a_listener_reads_a_whole_hello_and_no_more),
        cmocka_unit_test(a_listener_that_peeks_leaves_the_hello_unread),
        cmocka_unit_test(a_listener_evicts_the_oldest_silent_connection),
        cmocka_unit_test(a_listener_makes_room_when_descriptors_run_out),
        cmocka_unit_test(the_attempt_that_gets_the_right_reply_wins_a_race),
        cmocka_unit_test(a_race_tells_refusals_from_other_failures),
        cmocka_unit_test(a_race_takes_a_descriptor_from_a_silent_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
