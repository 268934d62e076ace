"""What a busy neighbour does, over and over: busy.py WAY VIEW CTXFS-COMMAND..."""

import contextlib
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from files import save

VIEW, CTXFS = Path(sys.argv[2]), sys.argv[3:]
ACTIONS = VIEW / "tools"
SERIAL = itertools.count()
HELD: list[object] = []


def quietly(*command: str | Path, given: bytes = b"") -> None:
    subprocess.run(command, input=given, capture_output=True, check=False)


def start_runs() -> None:
    quietly(*CTXFS, "exec", "--agent", "busy", "true")


def overwrite() -> None:
    save(VIEW / "memory/state", os.urandom(1 << 20))


def send_much() -> None:
    text = os.urandom(400_000).hex().encode()
    quietly(ACTIONS / "api/notes/create", "--text-file", "-", given=text)


def open_documents() -> None:
    os.close(os.open(VIEW / "knowledge/host/0.md", os.O_RDONLY))


def hoard_documents() -> None:
    with contextlib.suppress(OSError):
        HELD.append(os.open(VIEW / "knowledge/host/0.md", os.O_RDONLY))


def hoard_memory() -> None:
    """Large calls that never say `go`."""
    with contextlib.suppress(OSError):
        call = os.open(VIEW / f".ctxfs/call/{next(SERIAL)}", os.O_RDWR)
        piece = b"arg 1000000\n" + bytes(1_000_000)
        for data in [b"action 16\ntools/ctx/search"] + [piece] * 30:
            while data:
                data = data[os.write(call, data) :]


def search(at_once: int) -> None:
    line = (
        f"seq 600 | xargs -P {at_once} -n 1 {ACTIONS}/ctx/search --in knowledge --query"
    )
    quietly("bash", "-c", line)


def make_folders(is_nested: bool) -> None:
    os.chdir(VIEW / "memory")
    top = str(next(SERIAL))
    os.mkdir(top)
    os.chdir(top)
    with contextlib.suppress(OSError):
        for number in range(1000):
            os.mkdir(name := f"{number:0200}")
            if is_nested:
                os.chdir(name)
    if is_nested:
        os.rename(VIEW / "memory" / top, VIEW / f"memory/{top}.moved")


def churn(*remove: str) -> None:
    folder = VIEW / f"memory/{next(SERIAL)}"
    folder.mkdir()
    for number in range(3000):
        os.mknod(folder / str(number))
    quietly(*remove, folder)


def ask_server(notifications: int) -> None:
    quietly(ACTIONS / "noisy/flood", "--count", str(notifications))


WAYS: dict[str, Callable[[], None]] = {
    "start-runs": start_runs,
    "overwrite": overwrite,
    "send-much": send_much,
    "open-documents": open_documents,
    "hoard-documents": hoard_documents,
    "hoard-memory": hoard_memory,
    "search": lambda: search(2),
    "search-at-once": lambda: search(600),
    "flat-folders": lambda: make_folders(False),
    "nested-folders": lambda: make_folders(True),
    "delete": lambda: churn("rm", "-r"),
    "purge": lambda: churn(*CTXFS, "purge", "--agent", "busy"),
    "ask": lambda: ask_server(0),
    "flood": lambda: ask_server(10_000_000),
}

while True:
    WAYS[sys.argv[1]]()
