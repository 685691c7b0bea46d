/* protocol.h - the operations that PMI-1 and PMIx each implement for client.c.
 * Their contracts are those of the functions in client.h, except as noted here. */
#pragma once

#include "pmi/client.h"
#include "pmi/pmi1_connection.h"

/* The longest value that fits, in hexadecimal, in the 1024 characters that launchers allow. */
enum { PMI_PROTOCOL_MAX_VALUE = 500 };

struct pmi_protocol {
    /* Fills in the job. It allocates host_of, which client.c frees. */
    int (*open)(const char *abi, struct pmi_job *job, struct cause *cause);
    int (*close)(void);
    /* It may interrupt any other operation, as may report_error. */
    void (*abort)(int code);
    /* A value has at most PMI_PROTOCOL_MAX_VALUE bytes. */
    int (*put)(const char *name, enum pmi_scope scope, const void *value, size_t length);
    /* Optional. Puts the byte 1 as rank 0's value if `is_raised`, and otherwise nothing. Returns
     * -ENOTSUP unless the launcher is Muster's. */
    int (*put_flag)(const char *name, bool is_raised);
    int (*get)(const char *name, int rank, void *value, size_t capacity, bool wait);
    int (*fence_begin)(void);
    int (*fence_end)(bool wait);
    int (*fd)(void);
    int (*number)(enum pmi_number which);
    /* Called only under Muster's mpirun, so a protocol that is never used there has neither. */
    bool (*has_fetched)(void);
    int (*report_error)(enum error_report error_report, int peer_rank, const char *detail);
};

extern const struct pmi_protocol pmi_protocol_pmi1, pmi_protocol_pmix;

/* For dynamic_client.c. The protocol is NULL while there is no launcher. */
const struct pmi_protocol *pmi_client_protocol(void);
const struct pmi_job *pmi_client_job(void);
struct pmi1_connection *pmi1_client_connection(void);
