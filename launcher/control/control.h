/* control.h - the protocol between the head and an agent. Fields are in wire.h's encoding. */
#pragma once

/* Raise it with any change below, in ending.c, launch.c, survey.c or pmi/request.h.
 * The first two fields of FRAME_HELLO never change. */
enum { PROTOCOL_VERSION = 4 };

/* The option that makes mpirun an agent, and the name that it then has on a host's PATH. */
#define AGENT_OPTION "--agent"
#define AGENT_NAME "muster-agent"

enum frame_type {
    /* From the agent */
    FRAME_HELLO = 1,    /* protocol version, package version, process id */
    FRAME_SURVEY,       /* see survey.h */
    FRAME_GPUS,         /* why they cannot be listed, or ""; then for each its entry in
                         * CUDA_VISIBLE_DEVICES and its local CPUs */
    FRAME_OUTPUT,       /* rank, stream, then bytes; no bytes means the end of the stream */
    FRAME_INPUT_TAKEN,  /* the last FRAME_INPUT is passed on; whether any rank there still reads */
    FRAME_MPI_STARTED,  /* a rank there has called MPI_Init: for the how-manieth time; by PMIx */
    FRAME_RANK_ENDED,   /* see ending.h */
    FRAME_CANNOT_START, /* exit status, what could not be done, why */
    FRAME_WARNING,      /* text */
    FRAME_STATES,       /* for each rank there: text, a peer or -1, and text to follow that */
    FRAME_VOUCHED,      /* the answer to FRAME_VOUCH, if that agent is running */
    FRAME_DONE,         /* its ranks are gone; whether it holds data that others may fetch.
                         * The head acknowledges it by closing the channel. */

    /* From the head */
    FRAME_TAKE_SURVEY,  /* whether of the network too */
    FRAME_LIST_GPUS,    /* the seconds allowed, then the launch that is to come */
    FRAME_LAUNCH,       /* see launch.h */
    FRAME_INPUT,        /* bytes for the ranks that read stdin; none means the end of the stream */
    FRAME_OUTPUT_TAKEN, /* a count of bytes */
    FRAME_OUTPUT_HOLD,  /* local rank, stream, whether to stop reading it or to go on */
    FRAME_SIGNAL,       /* signal, whether the job is ending */
    FRAME_ASK_STATES,
    FRAME_VOUCH, /* the process id of an earlier agent, to be told that the head is alive */

    /* Both ways; see pulse.h */
    FRAME_HEARTBEAT, /* the seconds of silence that mean its sender is lost, or 0; its clock */

    /* Both ways; see calls.h */
    FRAME_PIECE,  /* bytes, to be joined into the body of the next of these two */
    FRAME_CALL,   /* ticket, enum request_kind */
    FRAME_ANSWER, /* ticket, errno value */
};

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

/* An agent stops reading its ranks' output while this much has not been taken. */
enum { OUTPUT_WINDOW = 256 << 10 };
