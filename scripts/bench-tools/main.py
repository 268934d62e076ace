"""Runs groups of benchmarks, and prints a Markdown table. scripts/bench starts it."""

import argparse
import os
import platform
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import calls
import embedding
import files
import fleet
import growth
import load
import neighbours
from harness import Row, run

GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    **calls.GROUPS,
    **files.GROUPS,
    **embedding.GROUPS,
    **neighbours.GROUPS,
    **load.GROUPS,
    **growth.GROUPS,
    **fleet.GROUPS,
}
VERDICTS = {True: "yes", False: "**no**", None: ""}


def machine(binary: Path) -> str:
    cpus = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    models = re.findall(r"model name\s*: (.*)", cpus) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{run(binary, '--version').strip()} on {len(os.sched_getaffinity(0))} cores"
        f" of {models[0]}, {memory / 1e9:.0f} GB of memory, Linux {platform.release()},"
        f" {files.filesystem(Path(tempfile.gettempdir()))}."
        f" Load average at the start: {os.getloadavg()[0]:.2f}."
    )


def print_cells(*cells: str) -> None:
    escaped = (cell.replace("|", r"\|") for cell in cells)
    print(f"| {' | '.join(escaped)} |", flush=True)


def rows(group: str, binary: Path) -> Iterator[Row]:
    try:
        yield from GROUPS[group](binary)
    except Exception as error:  # noqa: BLE001 The other groups can still run.
        traceback.print_exc()
        failure = f"failed with {type(error).__name__}"
        yield Row(f"The group `{group}`", failure, "", "", False)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    known = ", ".join(GROUPS)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{known} (default: all)"
    )
    options = parser.parse_args()
    for group in options.groups:
        if group not in GROUPS:
            parser.error(f"there is no group {group!r}; choose from {known}")
    binary = options.binary.resolve()
    if not os.access(binary, os.X_OK):
        parser.error(f"cannot run {binary}; set CTXFS_BIN to the path of a ctxfs")

    print(machine(binary), end="\n\n")
    print_cells("Work", "Measured", "Baseline", "Target", "Met")
    print("|---|---|---|---|---|", flush=True)
    has_missed = False
    for group in options.groups or GROUPS:
        for row in rows(group, binary):
            verdict = VERDICTS[row.is_met]
            print_cells(row.work, row.measured, row.baseline, row.target, verdict)
            has_missed |= row.is_met is False
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
