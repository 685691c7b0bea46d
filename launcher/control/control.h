/* control.h - the protocol between the head and an agent. Fields are in wire.h's encoding. */
#pragma once

/* Raise it with any change below, in ending.c, launch_message.c, host_info.c or pmi/request.h.
 * The first two fields of CONTROL_HELLO never change. */
enum { CONTROL_VERSION = 4 };

/* The option that makes mpirun an agent, and the name that it then has on a host's PATH. */
#define AGENT_OPTION "--agent"
#define AGENT_NAME "muster-agent"

enum control_type {
    /* From the agent */
    CONTROL_HELLO = 1,    /* protocol version, package version, process id */
    CONTROL_HOST_INFO,    /* see host_info.h */
    CONTROL_GPUS,         /* why they cannot be listed, or ""; then for each its entry in
                           * CUDA_VISIBLE_DEVICES and its local CPUs */
    CONTROL_OUTPUT,       /* rank, stream, then bytes; no bytes means the end of the stream */
    CONTROL_INPUT_TAKEN,  /* the last CONTROL_INPUT is passed on; whether any rank there still reads
                           */
    CONTROL_MPI_STARTED,  /* a rank there has called MPI_Init: for the how-manieth time; by PMIx */
    CONTROL_RANK_ENDED,   /* see ending.h */
    CONTROL_CANNOT_START, /* exit status, what could not be done, why */
    CONTROL_WARNING,      /* text */
    CONTROL_STATES,       /* for each rank there: text, a peer or -1, and text to follow that */
    CONTROL_AGENT_ALIVE,  /* the answer to CONTROL_CHECK_AGENT, if that agent is running */
    CONTROL_DONE,         /* its ranks are gone; whether it holds data that others may fetch.
                           * The head acknowledges it by closing the channel. */

    /* From the head */
    CONTROL_ASK_HOST_INFO, /* whether of the network too */
    CONTROL_LIST_GPUS,     /* the seconds allowed, then the launch that is to come */
    CONTROL_LAUNCH,        /* see launch_message.h */
    CONTROL_INPUT, /* bytes for the ranks that read stdin; none means the end of the stream */
    CONTROL_OUTPUT_TAKEN, /* a count of bytes */
    CONTROL_OUTPUT_HOLD,  /* local rank, stream, whether to stop reading it or to go on */
    CONTROL_SIGNAL,       /* signal, whether the job is ending */
    CONTROL_ASK_STATES,
    CONTROL_CHECK_AGENT, /* the process id of an earlier agent, to be told that the head is alive */

    /* Both ways; see heartbeat.h */
    CONTROL_HEARTBEAT, /* the seconds of silence that mean its sender is lost, or 0; its clock */

    /* Both ways; see rpc.h */
    CONTROL_PIECE,  /* bytes, to be joined into the body of the next of these two */
    CONTROL_CALL,   /* ticket, enum request_kind */
    CONTROL_ANSWER, /* ticket, errno value */
};

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

/* An agent stops reading its ranks' output while this much has not been taken. */
enum { OUTPUT_WINDOW = 256 << 10 };
