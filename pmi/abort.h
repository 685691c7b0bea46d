/* abort.h - what the launcher and the library agree on about ending a job. */
#pragma once

/* What a rank may hold against another. Only Muster's launcher hears complaints. */
enum error_report { ERROR_REPORT_UNREACHABLE, ERROR_REPORT_FINALIZED, ERROR_REPORT_KINDS };

/* The job's exit status after one. It is MPI_ERR_OTHER, as where a rank has to abort instead. */
enum { ERROR_REPORT_STATUS = 16 };

/* An exit status has eight bits, and a code such as 256 must not read as success. */
static inline int abort_exit_status(int code)
{
    return code & 0xff ? code & 0xff : code != 0;
}
