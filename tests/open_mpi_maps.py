"""Compares mpirun's placements with the maps of Open MPI 4, on seeded random command lines.

    open_mpi_maps.py one-host|many-hosts COUNT

Open MPI shows bindings only for a host that it really has, and other hosts only if it launches
nothing, so those are two kinds of run. Any difference must be one that docs/compatibility.md lists.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter

TOPOLOGIES = [
    "pack:2 numa:1 l3:1 l2:2 l1d:1 core:1 pu:2",
    "pack:2 numa:1 l3:2 l2:2 l1d:1 core:1 pu:1",
    "pack:1 group:2 numa:1 l3:1 l2:3 l1d:1 core:1 pu:2",
]


def run(command, topology):
    environment = dict(os.environ, HWLOC_XMLFILE=topology)
    if command[0] == "mpirun.openmpi":
        environment["HWLOC_THISSYSTEM"] = "1"
    return subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )


def open_mpi_map(words, topology, extra):
    """Each rank's host and CPUs, or None if it refuses."""
    command = ["mpirun.openmpi", "--allow-run-as-root", "--display-map", *extra, *words]
    ranks, host = {}, None
    for line in run(command, topology).stdout.splitlines():
        if found := re.search(r"Data for node: (\S+)", line):
            host = found[1] if extra else "localhost"
        elif found := re.search(r"Process rank: (\d+) Bound: (.*)", line):
            marks = re.sub(r"[^B.]", "", found[2].rpartition(":")[2]) if "[" in found[2] else ""
            ranks[int(found[1])] = host, {i for i, mark in enumerate(marks) if mark == "B"}
    return [ranks[rank] for rank in sorted(ranks)] or None


def muster_map(words, topology, all_cpus):
    result = run(["mpirun", "--dry-run", *words], topology)
    ranks = []
    for row in result.stdout.splitlines()[1:]:
        _, host, _, cpus, _ = row.split()
        ranges = [part.split("-") for part in cpus.split(",") if part != "any"]
        bound = {cpu for r in ranges for cpu in range(int(r[0]), int(r[-1]) + 1)}
        ranks.append((host, set() if len(bound) == all_cpus else bound))  # as Open MPI shows it
    return ranks if result.returncode == 0 else None


def one_host_line(rng):
    mapping = rng.choice(
        ["", "slot", "node", "hwthread", "core", "l2cache", "l3cache", "socket", "numa"]
        + [f"ppr:{rng.randint(1, 2)}:{level}" for level in ("node", "socket", "l3cache", "core")]
    )
    words = ["-H", f"localhost:{rng.randint(2, 8)}"] if rng.random() < 0.7 else []
    if rng.random() < 0.8:
        words += ["-n", str(rng.randint(1, 6))]
    if mapping and rng.random() < 0.25:
        words += ["--map-by", f"{mapping}:PE={rng.randint(2, 3)}"]
    else:
        words += ["--map-by", mapping] if mapping else []
        words += [
            "--bind-to",
            rng.choice(["none", "hwthread", "core", "core", "l3cache", "socket"]),
        ]
    if rng.random() < 0.3:
        words += ["--rank-by", rng.choice(["slot", "core", "socket", "socket:fill", "socket:span"])]
    if rng.random() < 0.15:
        words += ["--use-hwthread-cpus"]
    return [*words, "true"]


def many_hosts_line(rng):
    hosts = [f"n{rng.randint(1, 4)}" + rng.choice(["", ":2", ":3", ":4"]) for _ in range(4)]
    words = ["-H", ",".join(hosts[: rng.randint(2, 4)]), "--bind-to", "none"]
    policies = ["", "--map-by slot", "--map-by node", "--map-by node", "-N 2"]
    words += rng.choice([*policies, "--map-by ppr:1:node", "--map-by socket"]).split()
    words += rng.choice([[], [], ["--rank-by", "slot"], ["--rank-by", "node"]])
    words += rng.choice([[], ["--oversubscribe"]])
    if rng.random() < 0.2:
        return [
            *words,
            "-n",
            str(rng.randint(1, 4)),
            "true",
            ":",
            "-n",
            str(rng.randint(1, 3)),
            "true",
        ]
    return words + rng.choice([[], *(["-n", str(n)] for n in range(1, 12))]) + ["true"]


def documented_difference(words, theirs, ours):
    if theirs is None:
        return "Open MPI refuses"
    line = " ".join(words)
    if re.search(r"ppr:\d:(core|l3cache)", line):
        return "ppr on cores and caches"
    if ours and re.search(r"map-by (slot|node|ppr:\d:node).*rank-by (core|socket)", line):
        places = [sorted(sorted(cpus) for _, cpus in ranks) for ranks in (ours, theirs)]
        return "numbered by binding" if places[0] == places[1] else None
    if ours and "--map-by node" in line and "localhost" not in line:
        fullest = [max(Counter(host for host, _ in ranks).values()) for ranks in (ours, theirs)]
        emptiest = [min(Counter(host for host, _ in ranks).values()) for ranks in (ours, theirs)]
        if fullest[0] - emptiest[0] < fullest[1] - emptiest[1] and len(ours) == len(theirs):
            return "more even by node"
    return None


def main():
    many = sys.argv[1] == "many-hosts"
    rng = random.Random(int(os.environ.get("SEED", "1")))
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number}.xml" for number in range(len(TOPOLOGIES))]
        for topology, file in zip(TOPOLOGIES, files):
            subprocess.run(["lstopo-no-graphics", "-i", topology, file], check=True)
        for _ in range(int(sys.argv[2])):
            number = rng.randrange(len(files))
            words = (many_hosts_line if many else one_host_line)(rng)
            with open(files[number]) as xml:
                all_cpus = xml.read().count('type="PU"')
            theirs = open_mpi_map(words, files[number], ["--do-not-launch"] * many)
            ours = muster_map(words, files[number], all_cpus)
            verdict = "same" if ours == theirs else documented_difference(words, theirs, ours)
            tally[verdict if ours or theirs else "both refuse"] += 1
            if not verdict:
                print(TOPOLOGIES[number], "|", *words, f"\n  theirs {theirs}\n  ours   {ours}")
    print(dict(tally))
    sys.exit(tally[None] > 0 or tally["same"] < int(sys.argv[2]) // 2)


if __name__ == "__main__":
    main()
