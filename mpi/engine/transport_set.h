/* transport_set.h - an engine's open transports: which one reaches a peer, polling them all, and
 * what happens when one loses a peer. selection.h decides which are opened. */
#pragma once

#include <poll.h>

#include "common/list.h"
#include "transport/transport.h"

enum {
    TRANSPORT_SET_MAX = 5
}; /* self, shm to other jobs and within this one, one fabric and tcp */

struct transport_set {
    struct transport_user *user;
    struct transport *open[TRANSPORT_SET_MAX]; /* in order of preference */
    int count;

    struct transport *polled[TRANSPORT_SET_MAX]; /* those of them that need polling */
    int polled_count;
    unsigned polls;
    /* TCP stands by while a fabric reaches every peer used so far. It is then polled seldom. */
    bool last_stands_by;
    int64_t standby_poll_at;

    /* See address_wait.h. */
    struct list awaiting_address; /* of peers */
    int launcher_fd;
    bool may_have_address; /* the first of those peers is worth asking for again */

    bool peers_may_exit; /* all are in MPI_Finalize, so losing one is no failure */
    struct {
        int64_t report_at; /* 0 while no peer is lost */
        bool is_reported;
        int peer;
        struct cause cause;
    } loss; /* the first one */
};

/* Creates a transport, which is preferred to all that are added after it, and gives its address.
 * Returns 0 or -errno. */
int transport_set_add(struct transport_set *set, const struct transport_ops *ops,
                      struct transport_address *address, struct cause *cause);
/* Call it once every process's addresses can be fetched. Returns 0 or -errno. */
int transport_set_start(struct transport_set *set, struct cause *cause);
/* Adds and starts one for foreign peers, after the start. Returns 0 or -errno. */
int transport_set_add_late(struct transport_set *set, const struct transport_ops *ops,
                           struct transport_address *address, struct cause *cause);
/* Closes the link to a foreign peer. */
void transport_set_forget(struct transport_set *set, int peer);
/* Closes the links of those transports that need their peers' help for it. Returns true when that
 * is done; until then, keep making progress. */
bool transport_set_drain(struct transport_set *set);
void transport_set_close(struct transport_set *set);

/* Returns the best transport that reaches the peer, or NULL. The peer chooses the same. While the
 * choice awaits the peer's address, it returns a placeholder whose links are always busy. */
struct transport *transport_set_find(const struct transport_set *set, int peer);
/* The same, for a peer that is about to be used. If there is none, it ends the job. */
struct transport *transport_set_choose(struct transport_set *set, int peer);
bool transport_set_takes_gpu_memory(const struct transport_set *set);

/* Returns false if there was nothing to do. */
bool transport_set_poll(struct transport_set *set);
/* Fills in the descriptors to sleep on and returns their count, or -EAGAIN if there is work to do.
 * It may shorten the time to sleep, where -1 is for ever. */
int transport_set_arm(struct transport_set *set, struct pollfd out[TRANSPORT_SET_MAX],
                      int *milliseconds);

void transport_set_note_loss(struct transport_set *set, int peer, const char *why);
/* For a process with nothing to do. Ends the job if a peer was lost long enough ago. Returns the
 * milliseconds until that will be so, or -1 if there is no loss to report. */
int transport_set_check_loss(struct transport_set *set);
