#include "launcher/agent/pmi/peer_uid.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

/* Only an established socket counts: the kernel says that a closed one is root's. */
static int ask_netlink(const struct sockaddr_in *peer, const struct sockaddr_in *own, uid_t *out)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        { .nlmsg_len = sizeof question,
          .nlmsg_type = SOCK_DIAG_BY_FAMILY,
          .nlmsg_flags = NLM_F_REQUEST },
        { .sdiag_family = AF_INET,
          .sdiag_protocol = IPPROTO_TCP,
          .idiag_states = 1 << TCP_ESTABLISHED,
          .id = { .idiag_sport = peer->sin_port,
                  .idiag_dport = own->sin_port,
                  .idiag_src = { peer->sin_addr.s_addr },
                  .idiag_dst = { own->sin_addr.s_addr },
                  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return -errno;
    bool found = send(fd, &question, sizeof question, 0) >= 0 &&
                 recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                 answer.body.idiag_state == TCP_ESTABLISHED;
    close(fd);
    if (found)
        *out = answer.body.idiag_uid;
    return found ? 0 : -ENOENT;
}

/* This is far slower, but it is all that sandboxes and kernels without tcp_diag have. */
static int search_proc(const struct sockaddr_in *peer, const struct sockaddr_in *own, uid_t *out)
{
    FILE *table = fopen("/proc/net/tcp", "re");
    if (!table)
        return -errno;
    char wanted[64], line[256];
    int length = snprintf(wanted, sizeof wanted, " %08X:%04X %08X:%04X %02X ",
                          peer->sin_addr.s_addr, ntohs(peer->sin_port), own->sin_addr.s_addr,
                          ntohs(own->sin_port), TCP_ESTABLISHED);
    int rc = -ENOENT;
    while (rc < 0 && fgets(line, sizeof line, table)) {
        const char *found = strstr(line, wanted);
        struct strings rest = { 0 }; /* queues, timer, retransmissions, uid, ... */
        long uid;
        strings_add_words(&rest, found ? found + length : "", " ");
        if (rest.count > 3 && text_to_long(rest.items[3], 0, UINT32_MAX, &uid)) {
            *out = (uid_t)uid;
            rc = 0;
        }
        strings_free(&rest);
    }
    fclose(table);
    return rc;
}

int peer_uid(int fd, uid_t *out)
{
    struct sockaddr_in peer = { 0 }, own = { 0 };
    socklen_t peer_length = sizeof peer, own_length = sizeof own;
    if (getpeername(fd, (struct sockaddr *)&peer, &peer_length) < 0 ||
        getsockname(fd, (struct sockaddr *)&own, &own_length) < 0)
        return -errno;
    int rc = ask_netlink(&peer, &own, out);
    /* The table can skip a line while other connections come and go. */
    for (int reading = 0; rc < 0 && reading < 3; reading++)
        rc = search_proc(&peer, &own, out);
    return rc;
}
