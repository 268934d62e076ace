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
import guard
import load
import neighbours
import review
from harness import Row, print_table, run

GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    **calls.GROUPS,
    **guard.GROUPS,
    **files.GROUPS,
    **embedding.GROUPS,
    **neighbours.GROUPS,
    **load.GROUPS,
    **growth.GROUPS,
    **review.GROUPS,
    **fleet.GROUPS,
}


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
    groups = options.groups or GROUPS
    return print_table(row for group in groups for row in rows(group, binary))


if __name__ == "__main__":
    sys.exit(main())
