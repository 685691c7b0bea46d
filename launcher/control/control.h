/* control.h - the protocol between the head and an agent. head/head.h has a diagram of a whole job.
 *
 * Frames travel over a channel (channel.h), and their fields are in common/wire.h's encoding: u32,
 * i64, text, and a flag, which is a u32. "bytes" is all the rest of the frame. A frame that is
 * malformed, or comes at the wrong time, makes its receiver close the channel.
 *
 * An agent kills its ranks and exits when the channel closes, so the same happens whether the head
 * has finished or has died. After CONTROL_MAY_REATTACH, that takes a CONTROL_GOODBYE. */
#pragma once

/* Raise it with any change below, or in ending.c, file_header.c, launch_message.c, library_use.h,
 * os/host_info.c or pmi/request.h. Raise it too when the frames between ranks change, so that a job
 * is refused on hosts whose libraries differ. The first two fields of CONTROL_HELLO never change.
 */
enum { CONTROL_VERSION = 12 };

/* Stands in for the host timeout while there is none, if the head has yet to be heard or the stream
 * has broken. */
enum { FALLBACK_TIMEOUT_SECONDS = 60 };

/* The option that makes mpirun an agent, and the name that it then has on a host's PATH. */
#define AGENT_OPTION "--agent"
#define AGENT_NAME "muster-agent"
/* Makes mpirun print CONTROL_VERSION. It never changes. */
#define PROTOCOL_OPTION "--agent-protocol"
/* Follows AGENT_OPTION if a shell starts the agent (head/backend/agent_copy.h). The next word is
 * the folder into which the agent was copied, or is empty. */
#define FROM_SHELL_OPTION "--from-shell"

/* For an agent that may connect back (head/backend/connect_back.h). The first starts the line in
 * which it announces its key, and the second stands on its command line for a ticket. */
#define KEY_ANNOUNCEMENT "muster-agent-key "
#define NO_TICKET "none"
/* How long an agent with a ticket goes on connecting while the head hangs up. */
enum { CONNECT_BACK_PATIENCE_MS = 2000 };

/* Where a job's private folder may be, the best first, in a shell's words. /dev is all that root
 * has in a container with a read-only root, since /dev/shm is noexec there. */
#define JOB_FOLDER_PARENTS                                                                         \
    "\"$TMPDIR\" /tmp /dev/shm \"$XDG_RUNTIME_DIR\" /var/tmp /run \"$HOME\" \"$PWD\" /dev"
#define JOB_FOLDER_PREFIX "muster."
#define JOB_FOLDER_UNFIT ":;$" /* The loader would misread a path with one of these. */
#define JOB_FOLDER_MISSING(tried)                                                                  \
    "it has no folder in which to write and execute files (tried" tried                            \
    "); name one in TMPDIR there, "                                                                \
    "or give a pod an emptyDir at /tmp"

enum control_type {
    /* From an agent to the head */

    /* The agent's first frame.
     *   u32 CONTROL_VERSION, text package version
     *   text the setting `library` in the agent's own environment, or ""
     *   u32 the enum library_set that is installed with the agent (os/installation.h)
     *   u32 how many cores it may use
     *   a struct host_network (os/host_network.h)
     *   bytes its contact (agent/attach.h), if it has one: text a token in hexadecimal, text the
     * name of its socket, text the mark of its cgroup (agent/oom.h) */
    CONTROL_HELLO = 1,
    /* Comes from the shell that is to start the agent, before the hello. No fields. */
    CONTROL_WANTS_AGENT,
    /* Answers CONTROL_ASK_HOST_INFO.
     *   a struct host_info (os/host_info.h) */
    CONTROL_HOST_INFO,
    /* Answers CONTROL_LIST_GPUS.
     *   text why the GPUs cannot be listed, or ""
     *   for each GPU: text its entry in CUDA_VISIBLE_DEVICES, text the CPUs near it */
    CONTROL_GPUS,
    /* Answers CONTROL_FILES_END, unless a CONTROL_CANNOT_START has. No fields. */
    CONTROL_FILES_STORED,
    /* What a rank has written. No bytes means the end of the stream.
     *   u32 rank, u32 enum stream, bytes */
    CONTROL_OUTPUT,
    /* Acknowledges a CONTROL_INPUT, once the ranks have taken it.
     *   flag whether any rank there still reads stdin */
    CONTROL_INPUT_TAKEN,
    /* A rank there has called MPI_Init.
     *   u32 how many times it has done so, flag whether through PMIx */
    CONTROL_MPI_STARTED,
    /* All the ranks there have done so. It is sent only in a spawned job. No fields. */
    CONTROL_ALL_STARTED,
    /* A rank there has started an MPI library, and the last such frame does not cover it.
     *   a struct library_use (library_use.h) */
    CONTROL_LIBRARY,
    /* A rank has exited, or has asked for the job to end.
     *   a struct ending (ending.h) */
    CONTROL_RANK_ENDED,
    /* The agent cannot do what the job needs.
     *   u32 mpirun's exit status, text what could not be done, text why */
    CONTROL_CANNOT_START,
    /* A rank's program does not exist there.
     *   u32 rank, text why */
    CONTROL_PROGRAM_MISSING,
    /* A line for the user.
     *   text */
    CONTROL_WARNING,
    /* A rank has asked for something that is not supported. The head says each only once.
     *   text what follows the words "a rank asked" */
    CONTROL_REFUSAL,
    /* Answers CONTROL_ASK_STATES.
     *   for each rank there: u32 its pid or 0, and a sentence in three parts: text its start, such
     *   as "MPI_Recv from", u32 the rank that it names or -1, text the rest */
    CONTROL_STATES,
    /* The host's ranks have all become quiescent, or no longer are (head/report/deadlock.h).
     *   flag whether they are, flag whether something of theirs might yet act,
     *   flag whether all are in MPI_Finalize's fence, i64 the frames sent less those received */
    CONTROL_QUIESCENT,
    /* Answers CONTROL_ASK_QUIESCENT, unless a CONTROL_QUIESCENT comes first.
     *   u32 the round */
    CONTROL_STILL_QUIESCENT,
    /* Answers CONTROL_ASK_STACKS.
     *   for each rank there: u32 a count, and for each thread a text, with a heading and then a
     * line for each frame */
    CONTROL_STACKS,
    /* Comes before CONTROL_DONE if ranks there have crashed. It has the fields of CONTROL_STACKS.
     */
    CONTROL_CRASHES,
    /* Answers CONTROL_ATTACH if that agent is not running.
     *   flag whether the kernel has killed its cgroup for lack of memory */
    CONTROL_NO_AGENT,
    /* Slurm is about to stop the agent and its ranks, or has let them go on.
     *   flag whether they are suspended */
    CONTROL_SUSPENDED,
    /* The agent has had SIGTERM, as when its host shuts down, and its ranks have it too. No fields.
     */
    CONTROL_PREEMPTED,
    /* What a rank has counted, once the host's ranks are gone (agent/profile_relay.h).
     *   u32 rank, flag whether it has started Muster's library
     *   i64 the nanoseconds for which MPI ran, i64 those in MPI calls
     *   for its calls, and then for its transports, a list that ends with an empty name:
     *   text name, i64 count, i64 bytes, i64 nanoseconds */
    CONTROL_PROFILE,
    /* A piece of the trace (agent/trace_relay.h).
     *   i64 the calls dropped since the last piece, bytes events in JSON, each after a comma */
    CONTROL_TRACE,
    /* The host's ranks are gone, and their output has been sent. The head closes the channel once
     * the agent is no longer needed.
     *   flag whether the agent holds PMIx data that other hosts may yet fetch */
    CONTROL_DONE,

    /* From the head to an agent. Those down to LAUNCH, and ATTACH, are valid only
     * until the agent has had its LAUNCH. */

    /* Asks for the host's CPUs. No fields. */
    CONTROL_ASK_HOST_INFO,
    /* Asks for the GPUs that the host's ranks would see.
     *   u32 the seconds allowed, then the struct launch_message that is to come */
    CONTROL_LIST_GPUS,
    /* Starts a file that the host is to store.
     *   a struct file_header (file_header.h) */
    CONTROL_FILE,
    /* The next part of that file.
     *   bytes */
    CONTROL_FILE_DATA,
    /* Follows the last file. No fields. */
    CONTROL_FILES_END,
    /* Starts the host's ranks.
     *   a struct launch_message (launch_message.h) */
    CONTROL_LAUNCH,
    /* A piece of mpirun's stdin, for the ranks that read it. No bytes means its end.
     *   bytes */
    CONTROL_INPUT,
    /* Acknowledges output, which opens the agent's OUTPUT_WINDOW again.
     *   u32 a count of bytes */
    CONTROL_OUTPUT_TAKEN,
    /* Answers CONTROL_TRACE, after which the agent may send another.
     *   i64 the nanoseconds since the trace began */
    CONTROL_TRACE_TAKEN,
    /* Pauses one stream while its lines wait for another rank's to end.
     *   u32 local rank, u32 enum stream, flag whether to stop reading it or to go on */
    CONTROL_OUTPUT_HOLD,
    /* Signals all the host's ranks.
     *   u32 signal, flag whether the job is ending */
    CONTROL_SIGNAL,
    /* Asks what each rank is doing, for a hang report. No fields. */
    CONTROL_ASK_STATES,
    /* Asks whether the host's ranks are still quiescent.
     *   u32 the round, which is not 0 */
    CONTROL_ASK_QUIESCENT,
    /* Asks for the running ranks' stacks. No fields. */
    CONTROL_ASK_STACKS,
    /* Says that the head will try to attach again if the stream breaks.
     *   u32 the port at which it then listens for a warning of preemption, or 0 */
    CONTROL_MAY_REATTACH,
    /* Asks a second agent to relay frames to and from the first (agent/attach.h).
     *   bytes the first agent's contact */
    CONTROL_ATTACH,
    /* Closes the channel for good.
     *   bytes CHANNEL_GOODBYE_BODY */
    CONTROL_GOODBYE,

    /* In both directions */

    /* Shows that the sender is alive (heartbeat.h). An agent adopts the head's timeout.
     *   u32 the seconds of silence after which the sender is lost, or 0 for no limit
     *   i64 the sender's now_ns(), i64 its count of ticks
     *   i64 the last such count that it has received, if it grants a lease; or -1 */
    CONTROL_HEARTBEAT,
    /* The first frame on a new stream. The unacknowledged frames follow (channel.h).
     *   i64 the position of the first of them */
    CONTROL_RESUME,
    /* Acknowledges frames.
     *   i64 the position up to which they have been received */
    CONTROL_RECEIVED,
    /* Part of a long body, which goes before the bytes of the next call or answer (rpc.h).
     *   bytes */
    CONTROL_PIECE,
    /* A request, as pmi/request.h describes it.
     *   u32 call id, u32 enum request_kind, bytes */
    CONTROL_CALL,
    /* Answers the CONTROL_CALL with that id.
     *   u32 call id, u32 errno value or 0, bytes */
    CONTROL_ANSWER,
};

enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

/* An agent stops reading its ranks' output while this many bytes have not been acknowledged. */
enum { OUTPUT_WINDOW = 256 << 10 };
