"""Writes the fuzz targets' seeds and dictionaries into a folder: seeds.py FOLDER

Each target's source says what the parts of its input mean. A mended fault gets a seed here.
"""

import re
import shlex
import shutil
import struct
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def enum(path, name):
    """The values of a C enum, so that the seeds follow when it changes."""
    source = re.sub(r"/\*.*?\*/", "", (ROOT / path).read_text(), flags=re.DOTALL)
    body = re.search(rf"enum {name} {{(.*?)}}", source, re.DOTALL)[1]
    values, value = {}, -1
    for member, stated in re.findall(r"(\w+)(?: = (\d+))?", body):
        value = values[member] = int(stated) if stated else value + 1
    return values


def wire(*fields):
    """Numbers and text as in common/wire.h; bytes as they are."""
    return b"".join(
        struct.pack("<I", field)
        if isinstance(field, int)
        else (field.encode() + b"\0" if isinstance(field, str) else field)
        for field in fields
    )


def datatype():
    def numbers(*values):
        return struct.pack(f"<{len(values)}q", *values)

    double = numbers(8, 8, 0, 0)
    vector = numbers(64, 4, 16, 1, 0, 1, 1) + double
    yield [vector]
    yield [numbers(400, 1, 0, 3, 0, 2, 1) + vector + numbers(200, 1, 0, 300, 5, 1) + double]


def diagnosis():
    closed = b"kex_exchange_identification: Connection closed by remote host\r\n"
    yield [b"token expired\n" + closed, b"Welcome", b"12 0 /sys/fs/cgroup/a b\n1 2 /\n"]
    yield [b'Load key "k": bad\r\n\nn1: Permission denied (publickey).\r\nWarning: x', b"", b"1 2"]
    yield [b"debug1: x\n", b"Please login as the user a", b""]


def hostfile():
    hosts = (
        "a slots=2 max_slots=4 # note\n[::1]:2 port=22 user=me\r\n/* x\n*/ b:3 // y\nlocalhost\n"
    )
    ranks = b"rank 0=a slot=0-1,3\nrank 2=+n1 slot=1:*;0:2\nrank 1 = new # note\n"
    yield [hosts.encode(), b"a:2,fe80::1%eth0 127.0.0.1", ranks]
    yield ["a\u00a0cpu = 1\n# \U0001f600\u200b\n".encode("utf-16")]


def options():
    two_packages = bytes([0x7F, 0x01, 0x0F, 0x01] * 2)  # each of two cores of two threads

    def command(line, *files):
        return ["\n".join(shlex.split(line)).encode(), two_packages, *map(str.encode, files)]

    yield command("-np 4 -H a:2,b:2 --map-by socket:PE=2 --rank-by core:span --dry-run x")
    yield command("--hostfile 0 -H a --bind-to core:overload-allowed x : -n 2 y", "a port=2\nb")
    yield command("-hosts a,localhost -ppn 2 -genv A=b -envlist 'H*' -l x : -n 3 -wdir / y")
    yield command("-rf 0 -H a,b --report-bindings x", "rank 0=+n1 slot=1:0\nrank 1=c slot=0-2")
    yield command("--map-by seq:file=0 --nolocal --stdin 1 x", "a\nlocalhost\nb\na")
    yield command("--map-by ppr:1:numa,span --cpu-set 0-2 --display map,allocation x")
    yield command("-n 8 --show-ranks 0,4-7 x")
    yield command("--check-network -H a:2,b --bind-to core")
    yield command("-x A --app 0", "-n 2 -H a 'x y' \\\"\n-n 1 --bynode z")
    yield command("--tune 0 x", "rmaps_base_mapping_policy = 'node' # y\n--mca grace 1 -x A=b")
    yield command("A=a://b:c@d/e://f@g hf_token=1 x")
    yield command("HYDRA_HOST_FILE=0 I_MPI_PERHOST=2 HYDRA_LAUNCHER=slurm x", "a:2\nb")
    yield command("--mca mca_base_env_list 'A=b;HOME' --output tag,dir=d -usize 4 --timeout 1 x")
    yield command("--output-filename d:nocopy -prepend-pattern %r -launcher fork -N 2 -- x")
    yield command("-n 3 --map-by core:pe=2:pe-list=0-5:hwtcpus:oversubscribe --rank-by slot x")
    yield command("-n 5 --map-by l3cache:nooversubscribe --bind-to core:ordered:no-overload x")
    yield command("--mca orte_set_default_slots 3 -H a,b --bind-to none --cpu-set 1:0 x : y")
    yield command("-n 3 --cpu-list 1:0,0:* --bind-to cpu-list:ordered --mca Btl_tcp-if_inclde 1 x")
    yield command("-n 3 -bind-to user:1,0+2-3 --exec-agent 'a b' -H a --launch-agent 'c orted' x")
    yield command("I_MPI_PIN_DOMAIN=omp -n 3 -x OMP_NUM_THREADS=2 -env I_MPI_PIN_ORDER scatter x")
    yield command("I_MPI_PIN_PROCESSOR_LIST=3,0-1 OMPI_MCA_ess_base_forward_signals=HUP,1 -n 4 x")
    yield command("--mca mca_base_envar_file_prefix 0 x", "/* a\n# */ rmaps = seq // b\n-x '/*'")
    yield command("--app 0", "// a\n-n 1 \\\n x \\' // b\n\\")


def connect_back():
    steps = enum("tests/fuzz/connect_back.c", "step")

    def step(name, text):
        return bytes([steps[name]]) + text.encode()

    lines = [
        "srun: error: Unable to create step",
        " 0: muster-node n1",
        "0: muster-agent-key " + "ab" * 32,
        "0: slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***",
        "0: muster-exit 127",
    ]
    yield [step("SRUN_WRITES", line) for line in lines]
    yield [step("SCONTROL_WRITES", "  Nodes=n[1-2] Mem=0 GRES=gpu:a:2(IDX:0,3),nic:1(IDX:0)")]
    yield [step("AGENT_SENDS", "one"), step("AGENT_SENDS", "two")]
    forged = "\x14\0\0\0" + "x" * 20
    yield [step("AGENT_SENDS", "one"), step("STRANGER_SENDS", forged), step("AGENT_SENDS", "two")]


def scheduler():
    def allocation(variables, hosts="", *files):
        parts = [
            "a,r[1-2]n[08-10,3].x",
            "4(x2),1",
            "\n".join(shlex.split(variables)),
            hosts,
            *files,
        ]
        return [part.encode() for part in parts]

    slurm = "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[1-2],a.x SLURM_JOB_CPUS_PER_NODE=4(x2),2 "
    yield allocation(slurm + "SLURM_TASKS_PER_NODE=2(x2),1 SLURM_CPUS_PER_TASK=2 SLURM_NTASKS=5")
    yield allocation(slurm + "OMPI_MCA_plm=slurm SLURMD_NODENAME=n1", "a,localhost,n2.x:2")
    yield allocation(slurm + "SLURM_STEP_ID=0 SLURM_TASKS_PER_NODE=1 SLURM_GPUS_PER_TASK=a:1,b:2")
    yield allocation(slurm + "SLURM_DISTRIBUTION=arbitrary SLURM_ARBITRARY_NODELIST=n2,n[1-2]")
    yield allocation(slurm + "SLURM_HOSTFILE=0 SLURM_TRES_PER_TASK=cpu=2,gres/gpu:a=2", "", "n2\na")
    yield allocation(slurm + "SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2 SLURM_GPU_BIND=x")
    yield allocation("PBS_NODEFILE=0 HYDRA_RMK=pbs HYDRA_BOOTSTRAP=slurm", "a.x,c", "a\na\nb")
    yield allocation("PE_HOSTFILE=0", "", "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,1")
    yield allocation("LSB_MCPU_HOSTS='a 2 b 1' LSB_HOSTS='a a b'")


def pod_line():
    yield [b"ADDED worker-0 ready cpu,memory,nvidia.com/gpu, Running"]
    yield [b"MODIFIED a.b pending  init container c: ErrImagePull: `" + b"x" * 200 + b"`"]
    yield [b"DELETED " + b"n" * 253 + b" terminating  Failed"]


def port_name():
    start = b"muster/" + b"5a" * 32 + b"/" + b"01" * 8
    yield [start + b"/40000/10.0.0.2/fd00::2/127.0.0.1"]
    yield [start + b"/1" + b"/::1" * 25]


def pmi1():
    steps = enum("tests/fuzz/pmi1.c", "step")

    def step(name, *fields):
        return wire(bytes([steps[name]]), *fields)

    def says(*lines):
        return step("RANK_WRITES", "".join(line + "\n" for line in lines).encode())

    yield [
        says("cmd=init pmi_version=1", "cmd=get_maxes", "cmd=get_appnum", "cmd=get_my_kvsname"),
        says("cmd=put kvsname=job key=k value=a b", "cmd=barrier_in", "cmd=get key=k"),
        step("FENCE_ENDS", "other", "value"),
        says("cmd=get key=other", "cmd=get_universe_size", "cmd=finalize", "cmd=abort exitcode=3"),
    ]
    yield [says("cmd=init pmi_version=1", "cmd=get key=k library=muster value=Open MPI")]
    yield [
        says("cmd=publish_name service=s port=p"),
        step("HEAD_ANSWERS", b"\1"),
        says("cmd=lookup_name service=s"),
        step("HEAD_ANSWERS", b"\0", "s", 0, "sp"),
        says("cmd=unpublish_name service=s"),
    ]
    yield [
        says("mcmd=spawn", "totspawns=2", "nprocs=1", "execname=a", "argcnt=1", "arg1=b c"),
        says("preput_key_0=k", "preput_val_0=v", "info_key_0=wdir", "info_val_0=/", "endcmd"),
        says("mcmd=spawn", "library=muster", "directory=2f", "execname=61", "endcmd"),
    ]
    yield [says("cmd=put key=k value=" + "v" * 4097), step("RANK_WRITES", b"x" * 2000)]
    yield [step("FENCE_ENDS", "k", "two\nlines"), says("cmd=get key=k")]
    yield [
        step("FENCE_LEAVES_KEYS"),
        says("cmd=put key=h scope=host value=v", "cmd=get key=k wait=no", "cmd=get key=k"),
        says("cmd=get key=absent"),
        step("KEY_ARRIVES", b"\0", "k", "value"),
        step("KEY_ARRIVES", b"\1"),
    ]
    yield [step("MAPPING_ARRIVES", b"\x10(vector,(0,2,2),(2,1,3))")]


def control():
    steps = enum("tests/fuzz/control.c", "step")
    frames = enum("launcher/control/control.h", "control_type")
    requests = enum("pmi/request.h", "request_kind")

    def step(host, name, *fields):
        return wire(bytes([host, steps[name]]), *fields)

    def frame(host, name, *fields):
        return step(host, "SEND_FRAME", bytes([frames["CONTROL_" + name]]), *fields)

    def call(host, name, *fields):
        return frame(host, "CALL", 7, requests["REQUEST_" + name], *fields)

    yield [
        step(0, "WRITE_BYTES", b"a shell's chatter\n\0MUS"),
        step(0, "WRITE_BYTES", b"TER\1\0", 8, frames["CONTROL_CALL"], 7),
        step(0, "WRITE_BYTES", requests["REQUEST_DESCRIBE"]),
    ]
    job = wire(
        "job", "host", "(vector,(0,1,2))", 1000, 2, 0, 1, "/", 1, "A=b", 0, 0, 10, 0, 0, 1, 0, 0
    )
    job += wire(1, 1, "parent", 0, 2, "key", "value")
    for hint in (("soft", "9:1:-2,4"), ("host", "b:2,localhost"), ("map_by", "ppr:1:node")):
        yield [call(1, "SPAWN", 1, 1, "/", 0, 4, 1, "a", 2, *hint, 1, "A=b")]
    program = wire(1, "x", 1, "C=d", "/", "", 0, 1, "wrapper")
    yield [frame(0, "LAUNCH", job, 2, 0, 0, "0-1", "2,3", program, 1, 0, "", "")]
    yield [frame(0, "LAUNCH", job, 2, 1, 0, "", "", program, 0, 0, "", "")]  # ranks out of order
    yield [frame(0, "LAUNCH", job, 1000)]  # a count, no ranks
    yield [frame(0, "RANK_ENDED", 1, kind, 2, "detail", *[1] * 10) for kind in range(8)]
    yield [frame(0, "LIBRARY", 1, 0, kind, "detail") for kind in range(6)]
    counts = ("MPI_Send", 2, 0, 8, 0, 5, 0, "", "shm", 2, 0, 8, 0, 0, 0, "")
    yield [frame(rank, "PROFILE", rank, 1, 0, 1, 0, rank % 2, *counts) for rank in range(3)]
    for name in ("a/b", "a/../b"):
        yield [frame(0, "FILE", 3, 0, 0o100644, 5, 0, 1, 0, name, "", "/", "")]
    yield [frame(0, "HOST_INFO", 2, 0, 0x7F, 1, 1, 3)]
    yield [frame(0, "HELLO", 5000, 7, 1, "10.0.0.1", 120, "eth0")]
    # These have counts, but no items.
    yield [frame(0, "HOST_INFO", 8192), frame(1, "HELLO", 0, 0, 64)]
    yield [frame(0, "GPUS", "", "0", "0-1", "1", "2,3", "GPU-a", "", "4", "0-3")]
    fence = [call(host, "FENCE", 0, 0, 0, f"key{host % 2}", "value") for host in range(3)]
    yield fence
    yield [*fence, *(call(1, "KEY", key) for key in ("key0", "absent", "muster-mapping"))]
    yield [*fence, *[call(1, "KEY", "key1")] * 34, *fence]
    yield [call(host, "FENCE", 1, 0, 0, b"long" * 1000) for host in range(3)]
    yield [
        frame(0, "PIECE", 1, 60),
        call(0, "FENCE", 1, "", 2, 0, 1, b"data"),
        call(2, "FENCE", 1, 0, 1, "", 2, 1, 2),
        frame(1, "DONE", 1),
    ]
    # The job's name is empty. These make a group, and name a job that does not exist.
    yield [call(host, "FENCE", 4, 0, 1, "", 0, "group", b"data") for host in range(3)]
    yield [call(0, "FENCE", 2, 0, 2, "", 0, "other", 1, 5), call(0, "FETCH", 0, "other")]
    yield [
        call(0, "FETCH", 1, ""),
        frame(1, "ANSWER", 1 << 24, 0, b"data"),
        call(0, "FETCH", 2, ""),
        step(2, "HANG_UP"),
    ]
    yield [
        call(1, "LOOK_UP", 1, 60, 1, "name"),
        call(0, "PUBLISH", 0, 1, "name", "svalue", "other", "s"),
        call(0, "UNPUBLISH", 0, 1, "other"),
    ]


def stacks():
    main = "stack of the main thread:\nf at a.c:1"
    yield [wire(b"\0\0", 2, main, "other:\ng", 1, main), wire(b"\1\0", 0, 1, main)]
    yield [wire(b"\0\1", 1, "a:\nf", 1, "b:\n\x1b"), wire(b"\1\1", 1, "c:", 1, "d:")]


def tcp():
    steps = enum("tests/fuzz/tcp.c", "step")
    kinds = enum("mpi/engine/frame.h", "frame_kind")
    answers = enum("transport/transport.h", "bulk_result")
    first_id, bulk, tag = 1 << 24, 0xFFFFFFFF, 5
    context = first_id * 4
    envelope = wire(context, 1, tag)

    def step(name, *fields):
        return wire(bytes([steps[name]]), *fields)

    def start(name, count, spaced=0, mode=0):
        return step(name, bytes([spaced]), count, bytes([tag, mode]))

    def frame(kind, *fields):
        return step("WRITE_FRAME", kinds["FRAME_" + kind], *fields)

    def rendezvous_payload(length, descriptor=b""):
        return wire(length, 0, 9, bytes([len(descriptor)]), descriptor)

    def cts(answer, *offer):
        return frame("CTS", first_id, answers["BULK_" + answer], 0, rendezvous_payload(*offer))

    yield [
        step("WRITE_BYTES", 600, kinds["FRAME_EAGER"]),
        step("WRITE_BYTES", envelope, b"a" * 300),
        step("WRITE_BYTES", b"b" * 300),
        start("RECEIVE", 4, mode=1),
        start("RECEIVE", 8, spaced=1, mode=2),
        frame("EAGER", envelope, b"data"),
    ]
    yield [
        start("RECEIVE", 8),
        frame("RTS", envelope, rendezvous_payload(8, b"\0")),
        step("WRITE_BYTES", bulk, first_id, 0, 0, 0, b"half"),
        step("WRITE_BYTES", b"rest"),
    ]
    yield [
        frame("RTS", envelope, rendezvous_payload(8)),
        start("RECEIVE", 6, spaced=1),
        frame("DATA", first_id, 0, 0, b"one"),
        frame("DATA", first_id, 0, 0, b"two"),
    ]
    yield [
        frame("BUFFERABLE_RTS", envelope, rendezvous_payload(6)),
        frame("DATA", first_id, 0, 0, b"one"),
        start("RECEIVE", 6),
        frame("DATA", first_id, 0, 0, b"two"),
    ]
    yield [start("SEND", 5000), cts("POSTED", 5000, wire(first_id)), start("SEND", 1)]
    yield [start("SEND", 20000), cts("DECLINED", 20000), frame("CREDIT", 100, 0, 0)]
    yield [start("SEND", 4, mode=1), step("CANCEL"), frame("CANCEL_ACK", first_id, context, 0)]
    yield [
        frame("RTS", envelope, rendezvous_payload(8)),
        frame("CANCEL", envelope, rendezvous_payload(0)),
    ]
    yield [step("HANG_UP"), start("SEND", 4)]
    addresses = b"\xfd" * 16 + (1).to_bytes(16, "big")
    yield [step("ADDRESS_ARRIVES", b"\0", b"t" * 32, struct.pack("<HH", 5000, 2), addresses)]
    card = struct.pack("<IiIIQQII24xI", 7, 1, context, 0, 5, 0, 1, 24, 68)
    yield [step("CARD_ARRIVES", card), step("CARD_ARRIVES", card)]


def option_words():
    """Every option, setting and word of a policy, with what goes between it and its value."""
    table = (ROOT / "launcher/job/option_table.c").read_text()
    settings = (ROOT / "common/settings.c").read_text()
    policy = (ROOT / "launcher/job/policy.c").read_text()
    words = [rf"{name}\x0a" for name in re.findall(r'(?<=[" ])-[\w-]+', table)]
    words += [rf"--mca\x0a{name}\x0a" for name in re.findall(r'\.name = "(\w+)"', settings)]
    words += [f":{name}" for name in re.findall(r'"([\w-]+)"', policy)]
    return "".join(f'"{word}"\n' for word in sorted(set(words)))


def main(folder):
    targets = (connect_back, control, datatype, diagnosis, hostfile, options, pmi1, pod_line)
    for target in (*targets, port_name, scheduler, stacks, tcp):
        own = folder / target.__name__
        shutil.rmtree(own, ignore_errors=True)
        own.mkdir(parents=True)
        for number, parts in enumerate(target()):
            (own / str(number)).write_bytes(b"~~".join(parts))
    (folder / "options.dict").write_text(option_words())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
