#include "launcher/head/backend/slurm_gres.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"
#include "launcher/job/nodelist.h"
#include "launcher/os/process.h"

/* Turns "gpu:a100:2(IDX:0,3),nic:1(IDX:0)" into "--gres=gpu:a100:2,nic:1", and returns its index.
 */
static int find_or_add(struct strings *options, char *description)
{
    struct buffer option = { 0 };
    buffer_printf(&option, "--gres=");
    for (; description; strsep(&description, ")"))
        buffer_printf(&option, "%s", strsep(&description, "("));
    size_t index = 0;
    while (index < options->count && strcmp(options->items[index], buffer_bytes(&option)) != 0)
        index++;
    if (index == options->count)
        strings_add(options, buffer_bytes(&option));
    buffer_free(&option);
    return (int)index;
}

/* A line is like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:2(IDX:0-1)". */
void slurm_gres_take_line(struct slurm_gres *gres, const struct hosts *hosts, char *line)
{
    line = text_trim(line);
    char *description = strstr(line, " GRES=");
    if (!text_starts_with(line, "Nodes=") || !description)
        return;
    description += strlen(" GRES=");
    struct strings nodes = { 0 };
    if (nodelist_expand(strsep(&line, " ") + strlen("Nodes="), MAX_HOSTS, &nodes)) {
        int index = find_or_add(&gres->options, *description ? description : (char[]){ "none" });
        for (size_t i = 0; i < nodes.count; i++) {
            const struct host *host = hosts_find(hosts, nodes.items[i]);
            if (host)
                gres->option_of[host->index] = index;
        }
    }
    strings_free(&nodes);
}

void slurm_gres_find(struct slurm_gres *out, const struct hosts *hosts)
{
    *out = (struct slurm_gres){ .option_of = alloc_zeroed((size_t)hosts->count, sizeof(int)) };
    strings_add(&out->options, "");
    char *id = getenv("SLURM_JOB_ID"), *per_task = getenv("SLURM_TRES_PER_TASK");
    if (!id || !(getenv("SLURM_GPUS") || getenv("SLURM_GPUS_PER_TASK") ||
                 getenv("SLURM_GPUS_PER_SOCKET") || getenv("SLURM_NTASKS_PER_GPU") ||
                 (per_task && strstr(per_task, "gres"))))
        return;
    struct buffer output = { 0 };
    char *const words[] = { "scontrol", "--details", "show", "job", id, NULL };
    if (process_run(words, &output) == 0)
        for (char *line; (line = buffer_take_line(&output));)
            slurm_gres_take_line(out, hosts, line);
    buffer_free(&output);
}

void slurm_gres_free(struct slurm_gres *gres)
{
    strings_free(&gres->options);
    free(gres->option_of);
}
