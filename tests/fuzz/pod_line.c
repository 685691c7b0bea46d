/* pod_line.c - parses a line of a watch of pods. The input is that line. */
#include "launcher/head/backend/pod_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    char *text = fuzz_copy_text((struct wire_reader){ data, size, false });
    struct pod_line pod;
    if (pod_line_parse(text, &pod)) {
        assert(pod.state < POD_STATES);
        /* The name becomes a word of kubectl's, and the reason is printed on a terminal. */
        assert(isalnum((unsigned char)*pod.name) && !strchr(pod.name, ' '));
        assert(memmem(data, size, pod.name, strlen(pod.name)));
        assert(strnlen(pod.why, sizeof pod.why) < sizeof pod.why);
        for (const char *c = pod.why; *c; c++)
            assert(!iscntrl((unsigned char)*c));
        assert(pod.state <= POD_TERMINATING || strcmp(text, "DELETED") != 0);
    }
    free(text);
    return 0;
}
