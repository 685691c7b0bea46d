#include "launcher/job/rankfile.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/job/textfile.h"
#include "launcher/os/cpu_choice.h"

struct rankfile_parser {
    struct job *job;
    int capacity;               /* of job->rankfile */
    const struct hosts *listed; /* those that +nK counts in */
    int listed_hosts;           /* how many those were before the file added any */
};

/* A host that only the rankfile names has no limit on its slots. */
static int find_host(struct rankfile_parser *parser, const char *name, int *out,
                     struct cause *cause)
{
    struct hosts *hosts = &parser->job->hosts;
    if (name[0] == '+') {
        if (tolower((unsigned char)name[1]) != 'n' ||
            !text_to_int(name + 2, 0, parser->listed_hosts - 1, out))
            return cause_set(cause, -EINVAL, "'%.40s' is not one of the %d hosts listed", name,
                             parser->listed_hosts);
        if (parser->listed == hosts)
            return 0;
        name = parser->listed->items[*out]->name;
    }
    const struct host *host = hosts_find(hosts, name);
    *out = host ? host->index : hosts->count;
    return host
               ? 0
               : hosts_add(hosts,
                           &(struct host_spec){ name, UNSTATED, UNSTATED, .bare_slots = MAX_RANKS },
                           cause);
}

/* Lines may come in any order, so a rank's host is UNSTATED until its line is read. */
static struct rankfile_entry *entry_for(struct rankfile_parser *parser, int rank)
{
    struct job *job = parser->job;
    if (rank >= parser->capacity) {
        parser->capacity = 2 * rank + 1;
        job->rankfile =
            alloc_resize(job->rankfile, (size_t)parser->capacity, sizeof *job->rankfile);
    }
    while (job->rankfile_size <= rank)
        job->rankfile[job->rankfile_size++] = (struct rankfile_entry){ .host = UNSTATED };
    return &job->rankfile[rank];
}

static int read_line(void *context, char *line, struct cause *cause)
{
    line[strcspn(line, "#")] = '\0';
    char *head = strsep(&line, "=");
    int rank;
    if (!line || strncasecmp(head, "rank", 4) != 0 ||
        !text_to_int(text_trim(head + 4), 0, MAX_RANKS - 1, &rank))
        return cause_set(cause, -EINVAL, "expected a line such as 'rank 0=host slot=0-3'");
    struct rankfile_entry *entry = entry_for(context, rank);
    if (entry->host != UNSTATED)
        return cause_set(cause, -EINVAL, "rank %d is given twice", rank);
    line = text_trim(line);
    int rc = find_host(context, strsep(&line, " \t"), &entry->host, cause);
    if (rc < 0 || !line)
        return rc;
    const char *key = text_trim(strsep(&line, "="));
    if (!line || (strcasecmp(key, "slot") != 0 && strcasecmp(key, "slots") != 0))
        return cause_set(cause, -EINVAL, "expected slot=CPUS after the host, not '%.40s'", key);
    entry->cpus = alloc_format("%s", text_trim(line));
    return cpu_choice_mark(entry->cpus, NULL, LEVEL_CORE, NULL, cause);
}

int rankfile_read(const char *path, struct job *job, const struct hosts *nodes, struct cause *cause)
{
    const struct hosts *listed = job->hosts.count ? &job->hosts : nodes;
    struct rankfile_parser parser = { .job = job, .listed = listed, .listed_hosts = listed->count };
    int rc = textfile_read(path, "rankfile", read_line, &parser, cause);
    for (int rank = 0; rc == 0 && (rank == 0 || rank < job->rankfile_size); rank++)
        if (!job->rankfile_size || job->rankfile[rank].host == UNSTATED)
            rc = cause_set(cause, -EINVAL, "the rankfile %s has no line for rank %d", path, rank);
    return rc;
}
