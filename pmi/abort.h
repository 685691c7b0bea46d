/* abort.h - the two ways in which a rank ends its job, as the launcher and the library see them.
 * An abort carries an exit code. An error report is Muster's extension of PMI-1: it names a peer,
 * so that mpirun can blame the rank that caused the failure and not the one that noticed it. */
#pragma once

enum error_report {
    ERROR_REPORT_UNREACHABLE, /* the peer cannot be reached */
    ERROR_REPORT_FINALIZED,   /* the peer has called MPI_Finalize, so a wait for it cannot end */
    ERROR_REPORT_KINDS
};

/* The job's exit status after an error report. It is MPI_ERR_OTHER, which is also the code that the
 * rank aborts with under a launcher that takes no reports. */
enum { ERROR_REPORT_STATUS = 16 };
