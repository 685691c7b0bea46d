#include "transport/tcp/liveness.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/netaddr.h"
#include "common/settings.h"

int liveness_period(void)
{
    return (int)(setting_number(SETTING_HOST_TIMEOUT) + 9) / 10;
}

/* Whether the kernel is retransmitting or probing, and getting no answer. If the reader is only
 * busy, its kernel answers each probe of the full window. Probes come up to two minutes apart, so a
 * single lost one must not count. */
static bool awaits_ack(const struct tcp_info *info)
{
    return info->tcpi_probes > 1 ||
           (info->tcpi_retransmits && info->tcpi_last_data_sent <= info->tcpi_last_ack_recv);
}

bool liveness_has_timed_out(int fd, int period, int *seconds)
{
    struct tcp_info info = { 0 };
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0 || !awaits_ack(&info)) {
        *seconds = 0;
        return false;
    }
    /* The time since the last acknowledgement is only an upper bound, because the connection may
     * have been idle for most of it. */
    *seconds = (int)min_size((size_t)*seconds + (size_t)period, info.tcpi_last_ack_recv / 1000);
    /* The kernel doubles the pause between retransmissions, so the first one after an outage may
     * come as long after its end as the outage lasted. */
    long timeout = setting_number(SETTING_HOST_TIMEOUT);
    return timeout && *seconds > 2 * timeout + period;
}

bool liveness_has_undelivered(int fd)
{
    int unacknowledged;
    return ioctl(fd, TIOCOUTQ, &unacknowledged) < 0 || unacknowledged > 0;
}

void liveness_explain(int fd, int seconds, struct cause *cause)
{
    struct in6_addr address;
    uint16_t port = 0;
    char text[INET6_ADDRSTRLEN] = "its host";
    if (netaddr_of_peer(fd, &address, &port) == 0)
        netaddr_format(&address, text);
    cause_set(cause, 0,
              "port %d at %s has acknowledged nothing for %d s; check the network between the two "
              "hosts, or raise host_timeout",
              port, text, seconds);
}

int liveness_keep_alive(int fd)
{
    int period = min_int(liveness_period(), INT16_MAX), probes = 20;
    bool has_failed =
        period && (setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &period, sizeof period) < 0 ||
                   setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &period, sizeof period) < 0 ||
                   setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes) < 0 ||
                   setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int)) < 0);
    return has_failed ? -1 : 0;
}
