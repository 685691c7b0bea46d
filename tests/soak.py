"""Runs jobs on lab hosts n1 and n2, each with one fault at a random moment.

usage: soak.py MPIRUN PROGRAM SEED JOBS

No job may hang, leave a process, exit 0 after failing, or fail from a harmless pause or a cut
stream. Half of the jobs may restart. They must then succeed, and no two attempts may overlap.
The seed fixes the faults and their times, but not how the processes are scheduled.
"""

import collections
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAB = Path(__file__).parent / "lab" / "ssh-lab"
RANKS = 6
PHASES = ["starting", "working", "finalizing", "done"]
TIME_LIMIT = 45


def lab(*words):
    return subprocess.check_output([LAB, *words], text=True, timeout=TIME_LIMIT)


def processes(hosts=("head", "n1", "n2"), sessions=False):
    spaces = {os.stat(f"/run/netns/{os.environ['SSH_LAB']}-{host}").st_ino for host in hosts}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (path / "ns/net").stat().st_ino in spaces:
                name = (path / "comm").read_text().strip()
                if not name.startswith("sshd") or (
                    sessions and b"@" in (path / "cmdline").read_bytes()
                ):
                    yield int(path.name), name


def state(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def eventually(condition, pause=0.001):
    deadline = time.monotonic() + TIME_LIMIT
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def freeze(rng, name):
    """Returns a process of that name which is now stopped, and so has not ended; or None."""
    pids = [pid for pid, found in processes() if found == name]
    if not pids:
        return None
    pid = rng.choice(pids)
    send(pid, signal.SIGSTOP)
    eventually(lambda: state(pid) in "TZX")
    return pid if state(pid) == "T" else None


def cut_streams(rng, job):
    """Kills ssh or sshd's session a few times, so that some of them die while they attach."""
    for _ in range(rng.randint(1, 4)):
        names = ["ssh"] if rng.random() < 0.5 else ["sshd", "sshd-session"]
        pids = [pid for pid, name in processes(sessions=True) if name in names]
        if pids and job.poll() is None:
            send(rng.choice(pids), signal.SIGKILL)
        time.sleep(rng.uniform(0, 0.3))  # the random moment of the next fault


def inject(rng, job, action, target, restarts):
    """Returns whether the job must fail, must succeed (False), or may do either (None)."""
    if target == "stream":
        cut_streams(rng, job)
        return False
    if target == "cable":
        host = rng.choice(["n1", "n2"])
        lab("cut", host)
        with contextlib.suppress(subprocess.TimeoutExpired):
            # A host that comes back delivers old frames, which must not prolong its ranks' lives.
            job.wait(0.3 if action == "pause" else rng.uniform(3, 8) if restarts else TIME_LIMIT)
        lab("mend", host)
        return False if action == "pause" or restarts else None
    if action in ("TERM", "INT") and target == "mpirun":
        job.send_signal(getattr(signal, "SIG" + action))
        return None
    pid = freeze(rng, target)
    if pid and action == "pause":
        time.sleep(0.3)  # the length of the pause
        send(pid, signal.SIGCONT)
    elif pid and action == "kill":
        send(pid, signal.SIGKILL)
    elif pid and action == "TERM":
        send(pid, signal.SIGTERM)
        send(pid, signal.SIGCONT)
    if not pid or action == "pause":
        return False
    if restarts and target != "mpirun":
        return None if (action, target) == ("stop", "phases") else False
    return True if target in ("phases", "mpirun") else None


FAULTS = [
    *[
        ("kill", name)
        for name in ["phases"] * 3 + ["mpirun", "muster-agent", "muster-keeper", "ssh"]
    ],
    *[("pause", name) for name in ["phases", "mpirun", "muster-agent", "cable"]],
    *[("stop", name) for name in ["phases", "muster-agent", "ssh", "cable"]],
    *[("kill", "stream")] * 4,
    ("TERM", "muster-agent"),
    ("TERM", "mpirun"),
    ("INT", "mpirun"),
]


def judge(status, lines, must_fail):
    restarts = sum("restart" in line for line in lines)
    reports = [line for line in lines if line not in PHASES]
    if "overlap" in lines:
        return "two attempts were alive at once"
    if any("deadlock" in line for line in lines):
        return "it raised a false alarm of a deadlock"
    if status == 0 and (must_fail or not RANKS <= lines.count("done") <= RANKS * (restarts + 1)):
        return "it failed, and exited 0"
    if status != 0 and must_fail is False:
        return "it failed for no reason"
    reports = [line for line in reports if "waiting up to" not in line]
    if status > 0 and status != 124 and not 1 <= len(reports) - restarts <= 3:
        return "its report is missing or long"
    return None


def run_one(rng, mpirun, program):
    action, target = rng.choice(FAULTS)
    restarts = rng.random() < 0.5
    # Until a host has answered there is no stream to cut, and no job to restart.
    phase = rng.choice(PHASES if target == "stream" or restarts else [None, None, *PHASES])
    delay = rng.uniform(0, 0.003 if phase else 0.25)
    limits = ["--host-timeout", "4", "--launch-timeout", "8", "--grace", "1"]
    if (action, target) == ("stop", "phases"):
        limits += ["--timeout", "4"]
    if restarts:
        limits += ["--max-restarts", "3"]
    with tempfile.NamedTemporaryFile("a") as file, tempfile.TemporaryDirectory() as locks:
        command = [LAB, "run", mpirun, "-H", "head:2,n1:2,n2:2", *limits, program, locks]
        log = Path(file.name)
        job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        eventually(lambda: not phase or phase in log.read_text() or job.poll() is not None)
        time.sleep(delay)  # the random moment of the fault
        must_fail = inject(random.Random(rng.random()), job, action, target, restarts)
        if not eventually(lambda: job.poll() is not None, 0.01):
            problem = "it hung"
        elif not eventually(lambda: not list(processes()), 0.05):
            problem = "it left processes"
        else:
            problem = judge(job.returncode, log.read_text().splitlines(), must_fail)
        if problem:
            left = [(pid, name, state(pid)) for pid, name in processes()]
            for pid, _, _ in left:
                send(pid, signal.SIGKILL)
            print(f"{action} {target}, {delay:.4f} s after {phase}: {problem}", job.wait(), left)
            print(log.read_text())
        restarted = "restart" in log.read_text()
    return problem or f"status {job.returncode}" + " after a restart" * restarted


def main():
    mpirun, program, seed, jobs = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # jobs would inherit SIG_IGN
    rng = random.Random(int(seed))
    ends = collections.Counter(run_one(rng, mpirun, program) for _ in range(int(jobs)))
    print(", ".join(f"{count} x {end}" for end, count in sorted(ends.items())))
    return any(not end.startswith("status") for end in ends)


if __name__ == "__main__":
    sys.exit(main())
