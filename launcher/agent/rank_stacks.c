#include "launcher/agent/rank_stacks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/procfs.h"
#include "launcher/os/process.h"
#include "launcher/os/symbols.h"
#include "launcher/os/unwinder.h"

/* The end of the job waits for the first of these. */
#define CRASH_LIMIT_SECONDS 2.0
#define LIVE_LIMIT_SECONDS 5.0

enum { MAX_THREADS = 16 }; /* that differ, in one rank */

/* What is known of one rank. */
struct subject {
    pid_t pid;  /* of a rank that is running */
    int signal; /* of one that has crashed */
    struct stack *stacks;
    int count;
    struct strings texts; /* as the frame has them */
};

struct rank_stacks {
    struct channel *head;
    int rank_count;
    enum control_type type;
    struct subject *subjects; /* by local rank; NULL unless it is busy */
    pid_t child;
    ev_io from_child;
    struct buffer answers; /* each is a u32 local rank and its new texts */
    ev_timer limit;
};

static void describe(struct subject *subject, enum symbols_source source)
{
    strings_free(&subject->texts);
    for (int i = 0; i < subject->count; i++) {
        struct buffer text = { 0 };
        if (subject->signal)
            buffer_printf(&text, "crashed with %s:", process_signal_name(subject->signal));
        else
            buffer_printf(&text, i ? "stack of another thread:" : "stack of the main thread:");
        symbols_describe(&subject->stacks[i], source, &text);
        strings_add(&subject->texts, buffer_bytes(&text));
        buffer_free(&text);
    }
}

static void explain(struct subject *subject, const char *why)
{
    char *text = alloc_format("no stack, since %s", why);
    strings_free(&subject->texts);
    strings_add(&subject->texts, text);
    free(text);
}

static int run_child(void *context)
{
    struct rank_stacks *stacks = context;
    struct buffer answer = { 0 };
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }); /* or its core could replace a rank's */
    for (enum symbols_source source = SYMBOLS_FROM_TABLES; source <= SYMBOLS_FROM_DWARF; source++) {
        for (int i = 0; i < stacks->rank_count; i++) {
            struct subject *subject = &stacks->subjects[i];
            struct cause cause;
            if (subject->pid && !subject->stacks) {
                subject->stacks = alloc_zeroed(MAX_THREADS, sizeof *subject->stacks);
                subject->count = unwinder_read(subject->pid, subject->stacks, MAX_THREADS, &cause);
                if (subject->count < 0)
                    explain(subject, cause.text);
            }
            if (subject->count > 0)
                describe(subject, source);
            wire_put_u32(&answer, (uint32_t)i);
            wire_put_strings(&answer, &subject->texts);
            while (buffer_length(&answer))
                if (buffer_write(&answer, STDOUT_FILENO) < 0)
                    return 1;
        }
    }
    return 0;
}

static void drop_work(struct rank_stacks *stacks)
{
    if (ev_is_active(&stacks->from_child)) {
        ev_io_stop(EV_DEFAULT, &stacks->from_child);
        close(stacks->from_child.fd);
    }
    ev_timer_stop(EV_DEFAULT, &stacks->limit);
    buffer_free(&stacks->answers);
    for (int i = 0; stacks->subjects && i < stacks->rank_count; i++) {
        free(stacks->subjects[i].stacks);
        strings_free(&stacks->subjects[i].texts);
    }
    free(stacks->subjects);
    stacks->subjects = NULL;
}

/* The child's last answer may be cut short. */
static void send_frame(struct rank_stacks *stacks)
{
    for (struct wire_reader in = wire_reader_of(&stacks->answers); in.left && !in.failed;) {
        struct subject *subject = &stacks->subjects[wire_get_below(&in, stacks->rank_count)];
        struct strings texts = { 0 };
        wire_get_strings(&in, &texts);
        if (!in.failed)
            SWAP(texts, subject->texts);
        strings_free(&texts);
    }
    struct buffer *frame = channel_begin(stacks->head, stacks->type);
    for (int i = 0; i < stacks->rank_count; i++)
        wire_put_strings(frame, &stacks->subjects[i].texts);
    channel_end(stacks->head);
    drop_work(stacks);
}

static void on_answer(struct ev_loop *loop, ev_io *io, int events)
{
    struct rank_stacks *stacks = CONTAINER_OF(io, struct rank_stacks, from_child);
    if (buffer_read(&stacks->answers, io->fd, CHANNEL_PIECE) <= 0)
        send_frame(stacks);
}

static void on_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct rank_stacks *stacks = CONTAINER_OF(timer, struct rank_stacks, limit);
    if (procfs_status(stacks->child).parent == getpid()) /* It may just have been reaped. */
        (void)kill(stacks->child, SIGKILL);
    send_frame(stacks);
}

/* The subjects' texts are what is sent if the child gives none. */
static void start_child(struct rank_stacks *stacks, enum control_type type, double seconds)
{
    int ends[2];
    stacks->type = type;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        send_frame(stacks);
        return;
    }
    stacks->child = process_start(&(struct process_request){
        .stdio = { ends[0], ends[1], STDERR_FILENO }, .run = run_child, .context = stacks });
    close(ends[1]); /* If there is no child, the pipe's end comes before the limit. */
    ev_io_init(&stacks->from_child, on_answer, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &stacks->from_child);
    ev_timer_init(&stacks->limit, on_limit, seconds, 0);
    ev_timer_start(EV_DEFAULT, &stacks->limit);
}

void rank_stacks_send_crashes(struct rank_stacks *stacks, int wait_table)
{
    if (rank_stacks_is_busy(stacks))
        return;
    struct crash_record *record = alloc_resize(NULL, 1, sizeof *record);
    for (int i = 0; i < stacks->rank_count; i++) {
        if (!crash_record_read(wait_table, i, record))
            continue;
        if (!stacks->subjects)
            stacks->subjects = alloc_zeroed((size_t)stacks->rank_count, sizeof *stacks->subjects);
        struct subject *subject = &stacks->subjects[i];
        *subject = (struct subject){ .signal = (int)record->signal, .count = 1 };
        subject->stacks = alloc_zeroed(1, sizeof *subject->stacks);
        *subject->stacks = record->stack;
        describe(subject, SYMBOLS_FROM_STACK);
    }
    free(record);
    if (stacks->subjects)
        start_child(stacks, CONTROL_CRASHES, CRASH_LIMIT_SECONDS);
}

void rank_stacks_send_live(struct rank_stacks *stacks, const pid_t *pids)
{
    if (rank_stacks_is_busy(stacks))
        return;
    stacks->subjects = alloc_zeroed((size_t)stacks->rank_count, sizeof *stacks->subjects);
    for (int i = 0; i < stacks->rank_count; i++)
        if ((stacks->subjects[i].pid = pids[i]))
            explain(&stacks->subjects[i], "the process that reads stacks failed or took too long");
    start_child(stacks, CONTROL_STACKS, LIVE_LIMIT_SECONDS);
}

bool rank_stacks_is_busy(const struct rank_stacks *stacks)
{
    return stacks->subjects;
}

struct rank_stacks *rank_stacks_create(struct channel *head, int rank_count)
{
    struct rank_stacks *stacks = alloc_zeroed(1, sizeof *stacks);
    *stacks = (struct rank_stacks){ .head = head, .rank_count = rank_count };
    return stacks;
}

void rank_stacks_destroy(struct rank_stacks *stacks)
{
    drop_work(stacks);
    free(stacks);
}
