/* foreign.h - the processes of other jobs: how this process meets them, and how it lets them go.
 *
 * No launcher knows both jobs, so each process describes itself on a card. Two processes always get
 * each other's cards in the same collective call (mpi/comm/introduce.h). A foreign process then
 * stays in the process table while any communicator or group holds it, and it is connected while a
 * communicator does. As within a job, the link to it is made on first use.
 *
 * When the last hold goes, a link that has been used is closed by an exchange of FRAME_BYE:
 *
 *     A, which needs nothing more         B
 *       |------------ BYE --------------->|   B answers even if it still holds A
 *       |<----------- BYE ----------------|   B closes its end
 *       |   A closes its end, and forgets B
 *
 * So no data is cut off, and a link that ends in any other way means that the peer has died. That
 * ends the job only if the peer is connected. Two that meet again first let the old link close. */
#pragma once

#include "transport/tcp/address.h"

struct engine;
struct peer;

/* It travels as it lies in memory. Within one job, only the part before `has_gpu_driver` does. */
struct foreign_card {
    struct proc_name name;
    uint32_t context; /* the id that it picked for the new communicator */
    uint32_t has_gpu_driver;
    uint64_t job_key;  /* tells apart two jobs that have the same id */
    uint64_t host_key; /* equal in processes that can share memory */
    uint32_t allows_tcp;
    struct {
        uint32_t length; /* 0 if the transport is not open */
        unsigned char bytes[24];
    } shm;
    struct {
        uint32_t length;
        unsigned char bytes[sizeof(struct tcp_address)];
    } tcp;
};

/* Returns the host key of this process, which is never 0. */
uint64_t foreign_host_key(void);
/* Takes in a card, which may come straight off a wire and may be of this job. Returns the peer, on
 * which the caller then has a hold that does not connect it, or -errno. */
int foreign_meet(struct engine *engine, const struct foreign_card *card, struct cause *cause);
/* A transport_user's `address_of`, for a foreign peer. */
int foreign_address(const struct engine *engine, const char *name, int peer,
                    struct transport_address *out);

/* These two ignore a peer of this job, and may be called inside a transport's upcall. */
void foreign_hold(struct engine *engine, int peer, bool connects);
void foreign_release(struct engine *engine, int peer, bool connects);
/* Whether the link to this peer is still being closed. */
bool foreign_is_closing(const struct engine *engine, int peer);

/* For MPI_Finalize. Call it for each foreign peer until it returns true, which it does once that
 * one is finalizing too, or is not connected, and their link is closed. */
bool foreign_leave(struct engine *engine, int peer, uint32_t query);
void foreign_free_all(struct engine *engine);

/* For a FRAME_BYE, and for a link that has failed. They return false if the peer is of this job. */
bool foreign_on_bye(struct peer *peer) COLD;
bool foreign_on_failure(struct peer *peer, const char *why);
