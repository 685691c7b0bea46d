/* partitioned.h - partitioned sends and receives. The data goes as one message, once every
 * partition is ready. */
#pragma once

#include "mpi/engine/protocol.h"

/* `data` is one partition. */
int partitioned_create(struct data data, int partitions, int rank, int tag, struct comm *comm,
                       bool is_receive, struct request **out);
int partitioned_ready_range(int first, int last, struct request *request);
int partitioned_ready_list(int count, const int partitions[], struct request *request);
int partitioned_arrived(struct request *request, int partition, int *flag);

/* These two take a request of any kind, and return an error class. The first is for freeing or
 * cancelling it. The second takes an active one, and fails if a wait for it could never end. */
int partitioned_check_inactive(struct request *request);
int partitioned_check_wait(struct request *request) COLD;
