"""Misbehaves towards a job's sockets, on a lab host. Prints "ready" once it has.

stranger.py ADDRESS PORT...  scans, sends garbage, and then keeps opening silent connections
stranger.py doorbell PID...  keeps sending garbage and descriptors to those processes' doorbells
stranger.py unix NAME        sends garbage to that abstract socket, and keeps connecting silently

It goes on until the file "leave" exists.
"""

import collections
import contextlib
import os
import socket
import struct
import sys
import time

SILENT = 300  # for each port
GARBAGE = [b"\0", b"GET / HTTP/1.1\r\n\r\n", bytes(16), bytes(24), b"\xff" * 24, os.urandom(70000)]


def keep_on(action):
    print("ready", flush=True)
    while not os.path.exists("leave"):
        with contextlib.suppress(OSError):  # the job may have finished with the socket
            action()
        time.sleep(0.002)


def pester_ports(address, ports):
    held = collections.deque(maxlen=(SILENT + len(GARBAGE)) * len(ports))

    def connect(port):
        return socket.create_connection((address, port), timeout=10)

    def add_silent():
        for port in ports:
            if len(held) == held.maxlen:
                held.popleft().close()
            held.append(connect(port))

    for port in ports:
        connect(port).close()
        with connect(port) as reset:
            reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        for garbage in GARBAGE:
            held.append(connect(port))
            with contextlib.suppress(ConnectionError):
                held[-1].sendall(garbage)
    for _ in range(SILENT):
        add_silent()
    keep_on(add_silent)


def pester_doorbells(pids):
    folders = [f"/proc/{pid}/fd" for pid in pids]
    owned = {os.readlink(entry) for folder in folders for entry in os.scandir(folder)}
    with open("/proc/net/unix") as table:
        rows = [line.split() for line in table]
    names = ["\0" + row[7][1:] for row in rows if len(row) == 8 and f"socket:[{row[6]}]" in owned]
    assert len(names) == len(pids)
    sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", os.memfd_create("false")))]

    def ring():
        for name in names:
            for garbage in [b"", *GARBAGE[:-1]]:
                with contextlib.suppress(BlockingIOError):
                    sender.sendmsg([garbage], rights, socket.MSG_DONTWAIT, name)

    ring()
    keep_on(ring)


def pester_unix(name: str) -> None:
    held = collections.deque(maxlen=SILENT)

    def add(garbage: bytes = b"") -> None:
        held.append(socket.socket(socket.AF_UNIX))
        held[-1].connect("\0" + name)
        with contextlib.suppress(ConnectionError):
            held[-1].sendall(garbage)

    for garbage in GARBAGE + [b""] * SILENT:
        add(garbage)
    keep_on(add)


if sys.argv[1] == "unix":
    pester_unix(sys.argv[2])
elif sys.argv[1] == "doorbell":
    pester_doorbells(sys.argv[2:])
else:
    pester_ports(sys.argv[1], [int(port) for port in sys.argv[2:]])
