/* diagnosis.c - reads what tells why an agent is missing. The parts of an input are a command's
 * stderr, its last line on stdout, and the mark of a cgroup. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cgroup.h"
#include "launcher/head/backend/backend.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct wire_reader input = { data, size, false }, part;
    struct command command = { 0 };
    fuzz_take_part(&input, &part);
    buffer_append(&command.stderr_tail, part.next, part.left);
    fuzz_take_part(&input, &part);
    char *output = fuzz_copy_text(part);
    snprintf(command.last_output, sizeof command.last_output, "%s", strtok(output, "\r\n") ?: "");
    char *line =
        backend_last_line(&(struct backend){ .ops = &ssh_backend, .name = "ssh" }, &command);
    assert(*line && !strpbrk(line, "\r\n") && backend_diagnose(line).verdict != VERDICT_PAIR);

    fuzz_take_part(&input, &part);
    char *mark = fuzz_copy_text(part);
    assert(!cgroup_was_killed(mark)); /* No file of counts can be read here. */
    free(mark);
    free(line);
    free(output);
    buffer_free(&command.stderr_tail);
    return 0;
}
