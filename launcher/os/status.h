/* status.h - mpirun's own exit statuses. Any other is that of a rank. */
#pragma once

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_TIMEOUT = 124,
    STATUS_HOST_LOST = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};
