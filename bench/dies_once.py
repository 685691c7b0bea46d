"""A job of two ranks whose rank 1 dies in the first attempt. It writes times into the folder given.

It imports little, since the time that a script takes to start counts for both launchers.
"""

import os
import sys
import time

SIGKILL = 9


def note(name: str) -> None:
    with open(f"{sys.argv[1]}/{name}", "w") as file:
        file.write(str(time.monotonic()))


rank = os.environ["RANK"]
if os.environ["TORCHELASTIC_RESTART_COUNT"] != "0":
    note(f"restarted.{rank}")
elif rank == "0":
    note("started")
    time.sleep(60)
else:
    while not os.path.exists(f"{sys.argv[1]}/started"):
        time.sleep(0.01)
    # torchrun polls its ranks, so the death must come at no fixed point of its period.
    time.sleep(0.3 + os.urandom(1)[0] / 256)
    note("died")
    os.kill(os.getpid(), SIGKILL)
