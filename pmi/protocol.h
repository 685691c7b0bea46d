/* protocol.h - one way for a rank to talk to its launcher. client.h describes the operations. */
#pragma once

#include "pmi/client.h"

/* The longest value that fits, in hexadecimal, in the 1024 characters that launchers allow. */
enum { PMI_PROTOCOL_MAX_VALUE = 500 };

struct pmi_protocol {
    /* Fills in the job, allocating its host_of. */
    int (*open)(struct pmi_job *job, struct cause *cause);
    int (*close)(void);
    void (*abort)(int code);
    int (*put)(const char *name, const void *blob, size_t length);
    int (*get)(const char *name, int rank, void *blob, size_t capacity);
    int (*fence_begin)(void);
    int (*fence_end)(bool wait);
    int (*fd)(void);
    int (*number)(enum pmi_number which);
    int (*report_error)(enum error_report error_report, int peer,
                        const char *detail); /* if there is a board */
};

extern const struct pmi_protocol pmi_protocol_pmi1, pmi_protocol_pmix;
