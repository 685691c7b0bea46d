"""Checks a condition on the files "summary" and "trace" in the working directory.

    profile_files.py EXPRESSION...

Each expression may use `ranks` and `summary` from the summary, and `names` and `events()` from the
trace. Any trace must be valid JSON, in which no two events of a thread overlap.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any


def read_trace() -> dict[str, Any]:
    everything = json.loads(Path("trace").read_text(), parse_float=Decimal)["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in everything if e["name"] == "process_name"}
    calls = [e for e in everything if e["ph"] == "X"]
    ends: dict[tuple[int, int], Decimal] = {}
    for call in calls:
        thread = call["pid"], call["tid"]
        assert call["pid"] in names and call["dur"] >= 0, call
        assert call["ts"] >= ends.get(thread, 0), call
        call["end"] = ends[thread] = call["ts"] + call["dur"]

    def events(name: str, pid: int = 0) -> list[dict[str, Any]]:
        return [e for e in calls if e["name"] == name and pid in (0, e["pid"])]

    return {"names": list(names.values()), "events": events}


def main() -> None:
    known = read_trace() if Path("trace").exists() else {}
    if Path("summary").exists():
        summary = json.loads(Path("summary").read_text())
        known |= {"summary": summary, "ranks": summary["ranks"]}
    for expression in sys.argv[1:]:
        if not eval(f"({expression})", known):
            sys.exit(f"not true: {expression}")


if __name__ == "__main__":
    main()
