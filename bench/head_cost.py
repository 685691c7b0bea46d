"""Runs a job on many hosts that are all this machine, and prints what it cost mpirun itself.

    head_cost.py HOSTS SLOTS MPIRUN ARGUMENT...

A stand-in for ssh runs each host's agent here. SLOTS is a list, such as 1,2, that the hosts take
in turn. The ranks connect to this machine's own addresses, so run it in an SSH lab.
"""

import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STAND_IN = """#!/bin/sh
while [ "${1#fake}" = "$1" ]; do shift; done
shift
eval "exec $*"
"""


def field(path: Path, name: str) -> int:
    """Returns 0 if the file lacks it, as a process that has exited lacks its memory's size."""
    found = re.search(rf"^{name}:\s*(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def watch(pid: int) -> dict[str, float]:
    """Reads the main thread's counts, since those of the process include its children's."""
    thread = Path(f"/proc/{pid}/task/{pid}")
    peak = descriptors = 0
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        peak = max(peak, field(thread / "status", "VmHWM"))
        with contextlib.suppress(PermissionError):  # once it has exited
            descriptors = max(descriptors, len(os.listdir(thread / "fd")))
        time.sleep(0.02)
    return {
        "memory": peak,
        "cpu": int((thread / "schedstat").read_text().split()[0]) // 1000,
        "bytes": field(thread / "io", "rchar") + field(thread / "io", "wchar"),
        "descriptors": descriptors,
    }


def main() -> None:
    count, slots, mpirun, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        ssh, hosts = Path(folder, "ssh"), Path(folder, "hosts")
        ssh.write_text(STAND_IN)
        ssh.chmod(0o700)
        turns = zip(range(int(count)), itertools.cycle(slots.split(",")))
        hosts.write_text("".join(f"fake{host} slots={each}\n" for host, each in turns))
        options = ["--mca", "plm_rsh_agent", str(ssh), "--hostfile", str(hosts)]
        # This machine does every host's work, so a host can be silent for far longer than usual.
        options += ["--launch-timeout", "300", "--host-timeout", "300"]
        with subprocess.Popen([mpirun, *options, *arguments]) as head:
            costs = watch(head.pid)
    for name, value in costs.items():
        print("measured", name, value)
    sys.exit(head.returncode)


if __name__ == "__main__":
    main()
