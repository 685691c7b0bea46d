#include "launcher/head/backend/agent_copy.h"

#include <string.h>
#include <sys/utsname.h>

#include "common/settings.h"
#include "common/token.h"
#include "launcher/os/process.h"

#define REFUSAL "muster-copy: "

/* Its variables have long names, since it would change any that the ranks are to inherit. It is one
 * command, so that the shell has read all of it before any of it runs. */
/* clang-format off */
static const char script[] =
    "muster_fail() { printf '" REFUSAL "%s\\n' \"$*\" >&2; exit 1; }\n"
    "muster_run() { \"$1\" " AGENT_OPTION " " FROM_SHELL_OPTION " \"$2\"; exit; }\n"
    "trap 'exit 1' HUP INT PIPE TERM\n"
    "for muster_agent; do\n"
    "  [ \"$(\"$muster_agent\" " PROTOCOL_OPTION " 2>/dev/null </dev/null)\" = $muster_protocol ] &&\n"
    "    muster_run \"$muster_agent\" ''\n"
    "done\n"
    "for muster_tool in chmod head mkdir rm sha256sum uname; do\n"
    "  command -v $muster_tool >/dev/null || muster_fail \"it lacks the command $muster_tool\"\n"
    "done\n"
    "[ \"$(uname -sm)\" = \"$muster_system\" ] ||\n"
    "  muster_fail \"it is $(uname -sm), and mpirun is for $muster_system; install Muster there\"\n"
    "muster_folder= muster_tried=\n"
    "trap 'rm -rf \"$muster_folder\"' EXIT\n"
    "for muster_parent in " JOB_FOLDER_PARENTS "; do\n"
    "  case $muster_parent in *['" JOB_FOLDER_UNFIT "']* | [!/]* | '') continue; esac\n"
    "  muster_tried=\"$muster_tried $muster_parent\"\n"
    "  mkdir -m 700 \"$muster_parent/$muster_name\" 2>/dev/null || continue\n"
    "  muster_folder=$muster_parent/$muster_name\n"
    "  muster_agent=$muster_folder/" AGENT_NAME "\n"
    /* Only running a file shows that a mount is not noexec. */
    "  { echo >\"$muster_agent\" && chmod 700 \"$muster_agent\" && \"$muster_agent\"; } 2>/dev/null && break\n"
    "  rm -rf \"$muster_folder\"\n"
    "  muster_folder=\n"
    "done\n"
    "[ \"$muster_folder\" ] || muster_fail \"" JOB_FOLDER_MISSING("$muster_tried") "\"\n"
    "printf \"$muster_request\"\n"
    /* If mpirun is cut off, nothing else would end the wait. */
    "timeout 9 true 2>/dev/null || muster_limit=\n"
    "$muster_limit head -c $muster_size 2>/dev/null >\"$muster_agent\" ||\n"
    "  muster_fail \"there is no room for it in $muster_parent; name another folder in TMPDIR there\"\n"
    "case $(sha256sum <\"$muster_agent\") in\n"
    "$muster_digest*) ;;\n"
    "*) muster_fail 'the copy that arrived does not match its digest' ;;\n"
    "esac\n"
    "muster_said=$(LC_ALL=C \"$muster_agent\" " PROTOCOL_OPTION " 2>&1 </dev/null)\n"
    "case $?:$muster_said in\n"
    "0:*) muster_run \"$muster_agent\" \"$muster_folder\" ;;\n"
    "*GLIBC_2*)\n"
    "  muster_said=${muster_said##*GLIBC_}\n"
    "  muster_fail \"its C library is older than glibc ${muster_said%%[!0-9.]*}, which this mpirun needs;\" \\\n"
    "    'run the one from the release wheel or tarball, or install Muster there' ;;\n"
    "127:*'not found'* | 127:*'No such file or directory') muster_fail \\\n"
    "  'it has another C library than mpirun was built for, or none; install Muster there' ;;\n"
    "esac\n"
    "muster_fail \"the copy does not run:\" $muster_said\n";
/* clang-format on */

static void add_assignment(struct buffer *out, const char *name, const char *value)
{
    buffer_printf(out, "%s=", name);
    backend_quote(out, value);
    buffer_printf(out, "\n");
}

/* The frame CONTROL_WANTS_AGENT, as a format for printf. */
static void add_request(struct buffer *out)
{
    struct channel closed = { 0 };
    const struct buffer *frame = channel_begin(&closed, CONTROL_WANTS_AGENT);
    buffer_printf(out, "muster_request='");
    for (size_t i = 0; i < buffer_length(frame); i++)
        buffer_printf(out, "\\%03o", (unsigned char)buffer_bytes(frame)[i]);
    buffer_printf(out, "'\n");
    channel_free(&closed);
}

int agent_copy_begin(struct agent_copy *copy, struct backend *backend, struct channel *channel)
{
    struct image *image = &backend->agent_image;
    struct utsname system;
    struct token token; /* Hosts may share a folder, so each copy has a name of its own. */
    int rc = uname(&system) < 0 ? -errno : token_create(&token);
    if (rc < 0 ||
        (!buffer_length(&image->bytes) && (rc = installation_read_image(OWN_PROGRAM, image)) < 0))
        return rc;
    *copy = (struct agent_copy){ .channel = channel, .image = image };

    char name[2 * sizeof token + 1], kind[sizeof system];
    text_to_hex(&token, sizeof token, name);
    stpcpy(stpcpy(stpcpy(kind, system.sysname), " "), system.machine);
    struct buffer text = { 0 };
    buffer_printf(&text, "{\nmuster_protocol=%d muster_size=%zu muster_digest=%s\n",
                  CONTROL_VERSION, buffer_length(&image->bytes), image->digest.text);
    buffer_printf(&text, "muster_name=" JOB_FOLDER_PREFIX "%s\n", name);
    add_assignment(&text, "muster_system", kind);
    add_request(&text);
    buffer_printf(&text, "muster_limit='timeout %ld'\n",
                  setting_number(SETTING_LAUNCH_TIMEOUT) + 1);
    buffer_printf(&text, "[ -t 0 ] && exit %d\n", AGENT_COPY_HAS_TERMINAL);
    buffer_printf(&text, "set +Ceu -f --"); /* bash inherits options, in SHELLOPTS */
    for (enum agent_place place = 0; place < AGENT_BY_SHELL; place++) {
        if (!backend_agent_path(backend, place))
            continue;
        buffer_printf(&text, " ");
        backend_quote(&text, backend_agent_path(backend, place));
    }
    buffer_printf(&text, "\n%s}\n", script);
    channel_send_raw(channel, buffer_bytes(&text), buffer_length(&text));
    buffer_free(&text);
    return 0;
}

static bool send_piece(void *context)
{
    struct agent_copy *copy = context;
    const struct buffer *bytes = &copy->image->bytes;
    size_t length = min_size(buffer_length(bytes) - copy->sent, CHANNEL_PIECE);
    channel_send_raw(copy->channel, buffer_bytes(bytes) + copy->sent, length);
    return (copy->sent += length) < buffer_length(bytes);
}

bool agent_copy_send(struct agent_copy *copy)
{
    if (!copy->channel || copy->was_wanted)
        return false;
    copy->was_wanted = true;
    copy->channel->found_marker = false; /* The agent will send its own. */
    channel_stream(copy->channel, send_piece, copy);
    return true;
}

const char *agent_copy_refusal(const char *line)
{
    return text_starts_with(line, REFUSAL) ? line + strlen(REFUSAL) : NULL;
}
