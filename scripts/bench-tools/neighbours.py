"""One agent's calls and saves beside another that misbehaves, and beside one that is only busy."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import quantiles

from counterparts import api_for, mcp_source
from files import KNOWLEDGE, save, texts
from harness import ROOT, Row, at_most, expect, process, project, seconds

SECONDS = 10
PAUSE_SECONDS = 0.01
TARGET = 3
NOISY = mcp_source("noisy", sys.executable, ROOT / "tests/tools/flooding_mcp.py")
AGENTS = """
[agents.quiet]
allow = ["tools/api"]
[agents.busy]
allow = ["tools", "knowledge"]
"""
QUOTA = 'quota = "2MB"\n'
REFUSED = 'limits = [{ path = "tools/api", max_calls = 1 }]\n'
HANGING = (
    '[tools.hanging]\nopenapi = "http://127.0.0.1:PORT/api.json"\ntimeout = "2s"\n'
)


@dataclass
class Neighbour:
    # One of busy.py's.
    way: str
    # It follows the table of the agent `busy`.
    config: str = ""


# What it does, how, and how its well-behaved counterpart does.
CASES = [
    (
        "starts runs with a source that hangs",
        Neighbour("start-runs", HANGING),
        Neighbour("start-runs"),
    ),
    (
        "overwrites far past its quota",
        Neighbour("overwrite", QUOTA),
        Neighbour("overwrite"),
    ),
    (
        "has large calls refused",
        Neighbour("send-much", QUOTA + REFUSED),
        Neighbour("send-much"),
    ),
    ("leaks descriptors", Neighbour("hoard-documents"), Neighbour("open-documents")),
    ("hoards memory in calls", Neighbour("hoard-memory"), Neighbour("send-much")),
    ("searches 600 times at once", Neighbour("search-at-once"), Neighbour("search")),
    (
        "nests folders without end",
        Neighbour("nested-folders"),
        Neighbour("flat-folders"),
    ),
    ("has thousands of files purged", Neighbour("purge"), Neighbour("delete")),
    ("has a server that floods", Neighbour("flood", NOISY), Neighbour("ask", NOISY)),
]


def slowest(binary: Path, neighbour: Neighbour) -> list[float]:
    """The 99th percentiles of a call and of a save."""
    with project(binary) as ours, socket.create_server(("127.0.0.1", 0)) as silent:
        config = neighbour.config.replace("PORT", str(silent.getsockname()[1]))
        (ours.home / "host").mkdir()
        for number, text in enumerate(texts(1000, 4096)):
            save(ours.home / f"host/{number}.md", text)
        with api_for(ours, KNOWLEDGE + AGENTS + config):
            quiet, view = ours.mount("quiet", "quiet"), ours.mount("busy", "busy")
            call = process(quiet / "tools/api/notes/get")
            keep = partial(save, quiet / "memory/note", bytes(1024))
            script = Path(__file__).with_name("busy.py")
            command = [
                sys.executable,
                "-B",
                script,
                neighbour.way,
                view,
                *ours.command(),
            ]
            with subprocess.Popen(command, start_new_session=True) as busy:
                times, end = [], time.monotonic() + SECONDS
                try:
                    while time.monotonic() < end:
                        times.append((seconds(call), seconds(keep)))
                        time.sleep(PAUSE_SECONDS)
                    expect("the neighbour's exit", busy.poll(), None)
                finally:
                    os.killpg(busy.pid, signal.SIGKILL)
    return [quantiles(column, n=100, method="inclusive")[-1] for column in zip(*times)]


def neighbours(binary: Path) -> Iterator[Row]:
    for what, excessive, behaved in CASES:
        pairs = zip(slowest(binary, excessive), slowest(binary, behaved))
        for work, (ours, theirs) in zip(["A call", "A save"], pairs):
            row = f"{work} beside an agent that {what}, 99th percentile"
            yield at_most(TARGET, row, ours, "well-behaved", theirs)


GROUPS = {"neighbours": neighbours}
