/* diagnosis.h - what it means when a remote command fails with a certain line on stderr. */
#pragma once

enum prospect {
    PROSPECT_UNKNOWN,
    PROSPECT_HOPELESS,
    PROSPECT_LATE,     /* the host may yet come up */
    PROSPECT_NO_AGENT, /* at the place that was tried */
};

struct diagnosis {
    enum prospect prospect;
    const char *meaning; /* in a few words; or NULL */
};

struct diagnosis diagnosis_of(const char *last_line);
