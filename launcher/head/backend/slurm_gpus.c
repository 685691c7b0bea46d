#include "launcher/head/backend/slurm_gpus.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"
#include "launcher/job/nodelist.h"
#include "launcher/os/process.h"

/* Adds up the GPUs in a list such as "gpu:a100:2(IDX:0,3),nic:1(IDX:0)". */
static int count_gpus(char *list)
{
    int total = 0, count;
    for (char *item; (item = strsep(&list, ",("));)
        if (text_starts_with(item, "gpu:") &&
            text_to_int(strrchr(item, ':') + 1, 0, UINT16_MAX - total, &count))
            total += count;
    return total;
}

/* A line is like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:2(IDX:0-1)". */
void slurm_gpus_take_line(struct slurm_gpus *gpus, const struct hosts *hosts, char *line)
{
    line = text_trim(line);
    char *list = strstr(line, " GRES=");
    if (!text_starts_with(line, "Nodes=") || !list)
        return;
    int count = count_gpus(list + strlen(" GRES="));
    gpus->fewest = count < gpus->fewest ? count : gpus->fewest;
    gpus->most = count > gpus->most ? count : gpus->most;
    struct strings nodes = { 0 };
    bool is_valid = nodelist_expand(strsep(&line, " ") + strlen("Nodes="), MAX_HOSTS, &nodes);
    for (size_t i = 0; is_valid && i < nodes.count; i++) {
        const struct host *host = hosts_find(hosts, nodes.items[i]);
        if (host)
            gpus->on_host[host->index] = count;
    }
    strings_free(&nodes);
}

int slurm_gpus_count(const struct job *job, struct slurm_gpus *gpus, struct cause *cause)
{
    *gpus = (struct slurm_gpus){ alloc_zeroed((size_t)job->hosts.count, sizeof(int)),
                                 .fewest = INT_MAX };
    char *id = getenv("SLURM_JOB_ID"), *per_task = getenv("SLURM_TRES_PER_TASK");
    bool is_needed = getenv("SLURM_GPUS") || getenv("SLURM_GPUS_PER_TASK") ||
                     getenv("SLURM_GPUS_PER_SOCKET") || getenv("SLURM_NTASKS_PER_GPU") ||
                     (per_task && strstr(per_task, "gpu"));
    struct buffer output = { 0 };
    char *const words[] = { "scontrol", "--details", "show", "job", id, NULL };
    int status = id && is_needed && !job->dry_run ? process_run(words, &output) : 0;
    const char *last = status < 0 ? strerror(-status) : "it has failed without a word";
    for (char *line; (line = buffer_take_line(&output)); last = *line ? line : last)
        slurm_gpus_take_line(gpus, &job->hosts, line);
    int rc = status ? cause_set(cause, -EIO, "scontrol cannot count the job's GPUs: %s", last) : 0;
    buffer_free(&output);
    return rc;
}
