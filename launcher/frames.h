/* frames.h - the protocol between the head and an agent. Fields are in wire.h's encoding. */
#pragma once

/* Raise it with any change below or in launch.c. FRAME_HELLO's first two fields never change. */
enum { PROTOCOL_VERSION = 1 };

/* The option that makes mpirun an agent, and the name that it then has on a host's PATH. */
#define AGENT_OPTION "--agent"
#define AGENT_NAME "muster-agent"

enum frame_type {
    /* From the agent */
    FRAME_HELLO = 1,    /* protocol version, package version, usable CPUs */
    FRAME_OUTPUT,       /* rank, stream, then bytes; no bytes means the end of the stream */
    FRAME_INPUT_TAKEN,  /* rank 0 has been given the last FRAME_INPUT */
    FRAME_MPI_STARTED,  /* a rank there has called MPI_Init */
    FRAME_RANK_ENDED,   /* rank, enum rank_ending, its number */
    FRAME_CANNOT_START, /* exit status, text */
    FRAME_DONE,         /* the last frame; the head acknowledges it by closing the channel */

    /* From the head */
    FRAME_LAUNCH,       /* see launch.h */
    FRAME_INPUT,        /* bytes for rank 0; none means the end of the stream */
    FRAME_OUTPUT_TAKEN, /* a count of bytes */
    FRAME_SIGNAL,       /* signal, whether the job is ending */

    /* Both ways: an agent's journal when all its ranks are in, and then everyone's */
    FRAME_FENCE_DATA, /* bytes, to be joined */
    FRAME_FENCE,
};

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

enum rank_ending {
    ENDING_FINALIZED,   /* status 0, after MPI_Finalize */
    ENDING_UNFINALIZED, /* status 0, with no MPI_Finalize and perhaps no MPI_Init */
    ENDING_STATUS,
    ENDING_SIGNAL,
    ENDING_ABORT,
    ENDING_BAD_PMI,
    ENDING_COUNT
};

/* An agent stops reading its ranks' output while this much has not been taken. */
enum { OUTPUT_WINDOW = 256 << 10 };
