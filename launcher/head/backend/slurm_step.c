#include "launcher/head/backend/slurm_step.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"

#define NODE_LINE "muster-node "
#define EXIT_LINE "muster-exit "

/* Slurm signals every process of a step, and ends the step if the task's own process dies. */
static const char script[] = "trap : HUP INT QUIT TERM USR1 USR2; echo " NODE_LINE
                             "$SLURMD_NODENAME; \"$@\"; echo " EXIT_LINE "$?";

enum { MAX_LINE = 4096 };

struct slurm_step {
    struct backend *backend;
    slurm_add_srun *add_srun;
    struct strings words;
    ev_timer start;
    struct command command;
    ev_io reader;
    struct buffer output;
    struct agent_link **links; /* in the order of their adding */
    struct agent_link **tasks; /* by task; NULL until the task has named its node */
    int count;
    bool was_cancelled;
    void *by_node; /* a tsearch tree of the links */
};

static int compare_nodes(const void *first, const void *second)
{
    const struct agent_link *a = first, *b = second;
    return strcmp(a->host->name, b->host->name);
}

/* "*** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***" comes from one node.
 */
static void tell_of_cancel(struct slurm_step *step, const char *line)
{
    const char *start = strstr(line, "*** "), *reason = strstr(line, " DUE TO ");
    if (!start || !strstr(start, " CANCELLED AT ") || step->was_cancelled)
        return;
    step->was_cancelled = true;
    char *why = alloc_format("%s", reason ? reason + strlen(" DUE TO ") : "");
    why[strcspn(why, ",*")] = '\0';
    /* With --no-kill, the allocation outlasts a node. */
    backend_notify(step->backend, strstr(why, "NODE FAIL") ? BACKEND_REMARK : BACKEND_JOB_ENDED,
                   "%s%s", reason ? "Slurm ended the job: " : "the job was cancelled in Slurm",
                   text_trim(why));
    free(why);
}

static void take_task_line(struct slurm_step *step, int task, char *text)
{
    struct agent_link *link = step->tasks[task];
    int status;
    if (text_starts_with(text, NODE_LINE)) {
        struct agent_link key = { .host = &(struct host){ .name = text + strlen(NODE_LINE) } };
        struct agent_link **found = tfind(&key, &step->by_node, compare_nodes);
        step->tasks[task] = found ? *found : NULL;
    } else if (!link) {
        cause_set(&step->backend->shared_error, 0, "%s", text);
    } else if (link->is_task && text_starts_with(text, EXIT_LINE) &&
               text_to_int(text + strlen(EXIT_LINE), 0, UINT8_MAX, &status)) {
        /* A released link waits for srun, since Slurm counts the step as cancelled if that is
         * killed. */
        if (!link->released)
            agent_link_end_task(link, status);
    } else if (link->is_task && !connect_back_take_line(&link->connect_back, text)) {
        command_add_stderr(&link->command, text);
    }
}

void slurm_step_take_line(struct slurm_step *step, char *line)
{
    tell_of_cancel(step, line);
    char *end;
    long task = strtol(line, &end, 10);
    if (end > line && *end == ':' && task >= 0 && task < step->count)
        take_task_line(step, (int)task, text_trim(end + 1));
    /* srun remarks on --cpu-bind=none, and follows a usage error with advice. */
    else if (*line && !strstr(line, "cpu binding") && !text_starts_with(line, "Try "))
        cause_set(&step->backend->shared_error, 0, "%s", line);
}

static void end_tasks(struct slurm_step *step)
{
    struct cause *error = &step->backend->shared_error;
    if (!*error->text)
        cause_set(error, 0, "srun has ended");
    for (int i = 0; i < step->count; i++)
        if (step->links[i]->is_task)
            agent_link_end_task(step->links[i], AGENT_LINK_NO_STATUS);
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct slurm_step *step = CONTAINER_OF(io, struct slurm_step, reader);
    ssize_t count = buffer_read(&step->output, io->fd, 16 * (size_t)MAX_LINE);
    for (char *line; (line = buffer_take_line(&step->output));)
        slurm_step_take_line(step, line);
    if (buffer_length(&step->output) > MAX_LINE)
        buffer_clear(&step->output);
    if (count > 0 || count == -EAGAIN)
        return;
    ev_io_stop(loop, io);
    close(io->fd);
    end_tasks(step);
}

static void add_nodes(const struct slurm_step *step, struct strings *words)
{
    struct buffer word = { 0 };
    buffer_printf(&word, "--nodes=%d --ntasks=%d", step->count, step->count);
    /* The list is left out if it can be, since that of a large job would not fit in a word. */
    int all;
    if (!text_to_int(getenv("SLURM_JOB_NUM_NODES"), 1, MAX_HOSTS, &all) || all != step->count)
        for (int i = 0; i < step->count; i++)
            buffer_printf(&word, "%s%s", i ? "," : " --nodelist=", step->links[i]->host->name);
    strings_add_words(words, buffer_bytes(&word), " ");
    buffer_free(&word);
}

static void on_start(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct slurm_step *step = CONTAINER_OF(timer, struct slurm_step, start);
    struct backend *backend = step->backend;
    const struct agent_link *first = step->links[0];
    if (!first->connect_back.is_expected) { /* The job has failed meanwhile. */
        end_tasks(step);
        return;
    }
    struct strings *words = &step->words;
    step->add_srun(backend, step->links, step->count, words);
    add_nodes(step, words);
    strings_add_words(words, "--label --input=none sh -c", " ");
    strings_add(words, script);
    strings_add(words, "sh");
    backend_add_agent(backend, first->place, words);
    if (first->verbose)
        backend_show_command(backend, words);
    connect_back_add_words(&first->connect_back, false, words);
    step->command.merges_stderr = true;
    int fd = command_start(&step->command, words);
    if (fd < 0) {
        cause_set(&backend->shared_error, 0, "cannot run srun: %s", strerror(-fd));
        end_tasks(step);
        return;
    }
    ev_io_init(&step->reader, on_readable, fd, EV_READ);
    ev_io_start(loop, &step->reader);
}

struct slurm_step *slurm_step_create(struct backend *backend, slurm_add_srun *add_srun)
{
    struct slurm_step *step = alloc_zeroed(1, sizeof *step);
    *step = (struct slurm_step){ .backend = backend, .add_srun = add_srun };
    step->links = alloc_zeroed((size_t)backend->job->hosts.count, sizeof(struct agent_link *));
    step->tasks = alloc_zeroed((size_t)backend->job->hosts.count, sizeof(struct agent_link *));
    ev_init(&step->command.child, command_note_exit);
    ev_timer_init(&step->start, on_start, 0, 0);
    ev_timer_start(EV_DEFAULT, &step->start);
    return step;
}

void slurm_step_add(struct slurm_step *step, struct agent_link *link)
{
    ASSERT(ev_is_active(&step->start) && step->count < step->backend->job->hosts.count);
    step->links[step->count++] = link;
    if (!tsearch(link, &step->by_node, compare_nodes))
        message_fatal("out of memory");
}

static void keep(void *link)
{
}

void slurm_step_destroy(struct slurm_step *step)
{
    if (!step)
        return;
    ev_timer_stop(EV_DEFAULT, &step->start);
    if (ev_is_active(&step->reader)) {
        ev_io_stop(EV_DEFAULT, &step->reader);
        close(step->reader.fd);
    }
    command_kill(&step->command);
    command_free(&step->command);
    tdestroy(step->by_node, keep);
    buffer_free(&step->output);
    strings_free(&step->words);
    free(step->links);
    free(step->tasks);
    free(step);
}
