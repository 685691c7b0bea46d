/* diagnosis.h - what it means when a remote command fails with a certain line on stderr. */
#pragma once

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_FATAL,
    VERDICT_RETRY,    /* the host may yet come up */
    VERDICT_NO_AGENT, /* at the place that was tried */
};

struct diagnosis {
    enum verdict verdict;
    const char *meaning; /* in a few words; or NULL */
};

struct diagnosis diagnosis_of(const char *last_line);
