/* abort.h - what the launcher and the library agree on about MPI_Abort. */
#pragma once

/* An exit status has eight bits, and a code such as 256 must not read as success. */
static inline int abort_exit_status(int code)
{
    return code & 0xff ? code & 0xff : code != 0;
}
