"""Hatchling's build hook, which runs the Automake build and puts its installation in the wheel.

MUSTER_WHEEL_CONFIGURE holds more arguments for configure. MUSTER_WHEEL_FROM names an installation
to pack in place of a new build.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder


def run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL)


def copy_sources(root: str, source: Path) -> None:
    """Autotools and the generator write beside the sources, so they get a copy."""
    for file in SdistBuilder(root).recurse_included_files():
        copy = source / file.distribution_path
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.path, copy)


def build(source: Path, prefix: Path) -> None:
    # Make cannot run a Python whose path has a space.
    python = source / "python"
    python.symlink_to(Path(sys.executable).resolve())
    if not (source / "configure").exists():
        run(source, "autoreconf", "--install")
    run(
        source,
        "./configure",
        "--quiet",
        "--disable-dependency-tracking",
        "CFLAGS=" + os.environ.get("CFLAGS", "-O2"),  # without -g, since the files are stripped
        *shlex.split(os.environ.get("MUSTER_WHEEL_CONFIGURE", "")),
        f"--prefix={prefix}",
        f"--libdir={prefix}/lib",
        f"LT_SYS_LIBRARY_PATH={prefix}/lib",  # or libtool would put this folder in a RUNPATH
        f"PYTHON={python}",
    )
    jobs = [] if "-j" in os.environ.get("MAKEFLAGS", "") else [f"-j{len(os.sched_getaffinity(0))}"]
    run(source, "make", "-s", *jobs)
    run(source, "make", "-s", "install-strip")


def write_forwarder(path: Path, library: Path) -> None:
    """Writes a library that has no code, and only makes the dynamic loader load another."""
    link = [*shlex.split(os.environ.get("CC") or "cc"), "-shared", "-nostdlib", "-s"]
    link += ["-x", "c", os.devnull]
    with tempfile.TemporaryDirectory() as scratch:
        # The linker would record the real library's soname, which is not the name of its file.
        run(Path(scratch), *link, "-o", library.name)
        run(
            Path(scratch),
            *link,
            f"-o{path}",
            # With the soname of another MPI, ldconfig would give it to every program on the host.
            f"-Wl,-soname,{library.stem}_forwarder.so",
            f"-Wl,--enable-new-dtags,-rpath,$ORIGIN/{os.path.relpath(library.parent, path.parent)}",
            "-Wl,--no-as-needed",
            "-L.",
            f"-l:{library.name}",
        )


def replace_links(prefix: Path) -> None:
    """A wheel cannot hold links. Libraries are not copied, since a process could then load two."""
    for soname in list(prefix.glob("lib/libmpi_abi*.so.?")):
        soname.resolve().replace(soname)
    for link in [path for path in prefix.rglob("*") if path.is_symlink()]:
        target = link.resolve()
        link.unlink()
        if link.suffix == ".so":
            # mpi4py cannot load this, and so goes on to libmpi.so.40. ldconfig knows the comment.
            soname_text = target.name.partition(".so")[0] + ".so.1"
            link.write_text(f"/* GNU ld script */\nINPUT({soname_text})\n")
        elif target.suffix == ".so":
            write_forwarder(link, target)
        else:
            shutil.copy(target, link)


def adapt_to_wheel(prefix: Path) -> None:
    for archive in prefix.glob("lib/*.la"):
        archive.unlink()
    # mpi4py's wheel has no module for the standard ABI, and looks in this folder before any other.
    front = prefix / "lib/muster/libmuster_openmpi.so"
    if front.exists():
        (prefix / "lib/libmpi.so.40").symlink_to(front)
    replace_links(prefix)


def remove_own_bytecode() -> None:
    """Python cached this file in the user's checkout when Hatchling loaded it."""
    shutil.rmtree(Path(__file__).with_name("__pycache__"), ignore_errors=True)


class WheelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        remove_own_bytecode()
        if sys.platform != "linux":
            sys.exit("muster-mpi: Muster runs only on Linux")
        self.scratch = tempfile.TemporaryDirectory(prefix="muster-")
        source, prefix = (Path(self.scratch.name).resolve() / name for name in ("source", "prefix"))
        try:
            if installation := os.environ.get("MUSTER_WHEEL_FROM"):
                shutil.copytree(installation, prefix, symlinks=True)
            else:
                copy_sources(self.root, source)
                build(source, prefix)
            adapt_to_wheel(prefix)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            print(f"muster-mpi: the build failed: {error}", file=sys.stderr, flush=True)
            with contextlib.suppress(OSError, subprocess.CalledProcessError):
                run(Path(self.root), "sh", "bootstrap", "missing", "build")
            sys.exit(1)
        files = filter(Path.is_file, prefix.rglob("*"))
        build_data["shared_data"] = {str(file): str(file.relative_to(prefix)) for file in files}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
