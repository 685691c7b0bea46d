#include "pmi/rejoin.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/descriptor.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "common/wait_table.h"

/* A flood of other connections may make the agent drop this one before it has read the hello. */
enum { MAX_TRIES = 100 };

enum { FIELD_PMI_FD, FIELD_SOCKET, FIELD_TABLE, FIELD_ADDRESS, FIELDS };

/* Returns the reply, or -ECONNRESET if the agent has dropped the connection. */
static int exchange(int fd, const struct rejoin_hello *hello, int *wait_table)
{
    unsigned char reply;
    if (TEMP_FAILURE_RETRY(send(fd, hello, sizeof *hello, MSG_NOSIGNAL)) != sizeof *hello ||
        descriptor_receive(fd, &reply, 1, wait_table) != 1)
        return -ECONNRESET;
    return reply;
}

/* Returns the agent's reply, or -errno. It fills in `out` if that is REJOIN_ACCEPTED. */
static int ask_agent(const char *address, int rank, struct rejoin_result *out)
{
    const char *job_name = getenv("PMIX_NAMESPACE");
    struct rejoin_hello hello = { .rank = rank };
    snprintf(hello.job_name, sizeof hello.job_name, "%s", job_name ? job_name : "");
    int rc = -ECONNRESET;
    for (int tries = 0; rc == -ECONNRESET && tries < MAX_TRIES; tries++) {
        int fd = unix_socket_connect(address), wait_table = -1;
        if (fd < 0)
            return fd;
        if ((rc = exchange(fd, &hello, &wait_table)) == REJOIN_ACCEPTED)
            *out = (struct rejoin_result){ fd, true, wait_table };
        else
            close(fd);
    }
    return rc;
}

static bool has_inode(int fd, const char *number)
{
    long inode;
    return text_to_long(number, 1, LONG_MAX, &inode) && descriptor_inode(fd) == (ino_t)inode;
}

static bool is_socket(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
}

static int explain(int pmi_fd, int reply, struct cause *cause)
{
    static const char remedy[] = "unset PMI_FD to run this program alone";
    if (reply == REJOIN_BUSY)
        return cause_set(
            cause, -EBUSY,
            "another program of this rank has called MPI_Init and not MPI_Finalize; %s", remedy);
    return cause_set(cause, -EBADF,
                     "the launcher's socket (PMI_FD=%d) is not open%s%s; a wrapper must keep it "
                     "open, or %s",
                     pmi_fd, reply ? ", and connecting again failed: " : "",
                     reply > 0 ? "it has no such rank"
                     : reply   ? strerror(-reply)
                               : "",
                     remedy);
}

int rejoin_find(int pmi_fd, int rank, bool needs_table, struct rejoin_result *out,
                struct cause *cause)
{
    struct strings fields = { 0 };
    const char *value = getenv(REJOIN_VARIABLE);
    strings_add_words(&fields, value ? value : "", " ");
    bool has_fields = fields.count >= FIELD_ADDRESS;
    /* PMI_FD has another value if a wrapper has moved the socket, or under a nested launcher. */
    bool is_agents =
        has_fields && text_to_int(fields.items[FIELD_PMI_FD], pmi_fd, pmi_fd, &(int){ 0 });
    bool has_socket =
        is_socket(pmi_fd) && (!is_agents || has_inode(pmi_fd, fields.items[FIELD_SOCKET]));
    int table, reply = 0;
    *out = (struct rejoin_result){ .socket = has_socket ? pmi_fd : -1, .wait_table = -1 };
    needs_table &= has_fields && strcmp(fields.items[FIELD_TABLE], "0") != 0;
    if (needs_table && text_to_int(getenv(WAIT_TABLE_VARIABLE), 0, INT_MAX, &table) &&
        has_inode(table, fields.items[FIELD_TABLE]) && wait_table_is_one(table))
        out->wait_table = table;
    int inherited_table = out->wait_table;
    if (is_agents && fields.count == FIELDS &&
        (!has_socket || (needs_table && inherited_table < 0)))
        reply = ask_agent(fields.items[FIELD_ADDRESS], rank, out);
    if (inherited_table >= 0 && out->is_new)
        close(inherited_table);
    strings_free(&fields);
    return out->socket >= 0 ? 0 : explain(pmi_fd, reply, cause);
}
