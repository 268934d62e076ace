"""Many things at once, or for long: views, waiting calls, a million calls."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from counterparts import BODY, Api, api_for
from harness import (
    TIMEOUT_SECONDS,
    Row,
    at_most,
    expect,
    medians,
    process,
    project,
    seconds,
)

AGENTS = '[agents."worker-*"]\nallow = ["tools/api"]\n'
VIEWS = 64
STEPS = 1280
WAITING = 100
CALLS = 1_000_000

CALL_AND_WRITE = """
for ((step = 0; step < $3; step++)); do
  "$1/tools/api/notes/create" --text hello >"$1/memory/$2-$step.json"
done
"""


def work_in(views: list[Path], label: str) -> None:
    """Shares STEPS among the views, with one shell for each."""
    steps = str(STEPS // len(views))
    shells = [
        subprocess.Popen(["bash", "-ec", CALL_AND_WRITE, "bash", view, label, steps])
        for view in views
    ]
    expect("exit codes", {shell.wait() for shell in shells}, {0})


def steps_per_second(views: list[Path], label: str) -> float:
    taken = seconds(partial(work_in, views, label))
    files = [file for view in views for file in (view / "memory").glob(f"{label}-*")]
    saved = sum(file.read_text(encoding="utf-8") == BODY for file in files)
    expect("answers saved", saved, STEPS)
    return STEPS / taken


def many_views(binary: Path) -> Iterator[Row]:
    with project(binary) as ours, api_for(ours, AGENTS) as api:

        def view(number: int) -> Path:
            mount = ours.mount(f"view-{number}", f"worker-{number}")
            os.listdir(mount / "tools/api/notes")
            return mount

        views = [view(0), view(1)]
        ours.settle()
        before = ours.resident_mb()
        views += map(view, range(2, VIEWS))
        each = (ours.resident_mb() - before) / (VIEWS - 2)
        rounds = [
            (steps_per_second(views[:2], f"few{n}"), steps_per_second(views, f"all{n}"))
            for n in range(3)
        ]
        expect("requests", api.received["POST /notes"], 2 * len(rounds) * STEPS)
    few, many = map(median, zip(*rounds))
    yield Row(
        f"{VIEWS} views, each calling a `write` action and saving its answer",
        f"{many:.0f} a second, no errors",
        f"2 views: {few:.0f} a second",
        "as many",
        many >= few,
    )
    yield Row("Resident for each idle view", f"{each:.2f} MB", "", "2 MB", each <= 2)


@contextmanager
def waiting_calls(api: Api, action: Path) -> Iterator[None]:
    api.release.clear()
    api.received.clear()
    calls = [subprocess.Popen([action], stdout=subprocess.PIPE) for _ in range(WAITING)]
    try:
        deadline = time.monotonic() + 20
        while api.received["GET /slow"] < WAITING and time.monotonic() < deadline:
            time.sleep(0.05)
        expect("calls at the server", api.received["GET /slow"], WAITING)
        yield
        expect("exit codes while waiting", {call.poll() for call in calls}, {None})
    finally:
        api.release.set()
        answers = {call.communicate(timeout=TIMEOUT_SECONDS)[0] for call in calls}
    expect("the slow answers", answers, {BODY.encode()})


def slow_server(binary: Path) -> Iterator[Row]:
    with project(binary) as ours, api_for(ours, AGENTS) as api:
        notes = ours.mount(agent="worker-0") / "tools/api/notes"
        ours.settle()
        call = process(notes / "get")
        alone, crowded = [], []
        for _ in range(5):
            alone += medians(200, call)
            with waiting_calls(api, notes / "wait"):
                crowded += medians(200, call)
    work = f"One call while {WAITING} others wait on the same server"
    yield at_most(1.5, work, median(crowded), "alone", median(alone))


def frame(kind: str, text: str = "") -> bytes:
    return f"{kind} {len(text.encode())}\n{text}".encode()


def call_through(channel: Path, times: int) -> None:
    """Calls as the runner does, but without a process for each call."""
    request = frame("action", "tools/api/notes/get") + frame("go")
    wanted = frame("stdout", BODY) + frame("exit", "0")
    for _ in range(times):
        with channel.open("r+b", buffering=0) as handle:
            handle.write(request)
            answer = b"".join(iter(partial(handle.read, 4096), b""))
        expect("the frames", answer, wanted)


def million_calls(binary: Path) -> Iterator[Row]:
    callers, first = 4, CALLS // 10
    with project(binary) as ours, api_for(ours, AGENTS) as api:
        folder = ours.mount(agent="worker-0") / ".ctxfs/call"
        channels = [folder / f"caller-{number}" for number in range(callers)]

        def held_after(calls: int) -> tuple[float, int]:
            with ThreadPoolExecutor(callers) as pool:
                list(pool.map(partial(call_through, times=calls // callers), channels))
            ours.settle()
            return ours.resident_mb(), len(os.listdir(f"/proc/{ours.pid()}/fd"))

        early_mb, early_open = held_after(first)
        late_mb, late_open = held_after(CALLS - first)
        expect("requests", api.received["GET /notes"], CALLS)
    yield Row(
        f"Resident after {CALLS:,} calls",
        f"{late_mb:.1f} MB",
        f"after {first:,}: {early_mb:.1f} MB",
        "1.1 times",
        late_mb <= 1.1 * early_mb,
    )
    yield Row(
        f"Descriptors after {CALLS:,} calls",
        str(late_open),
        f"after {first:,}: {early_open}",
        # The pool of connections grows and shrinks with the callers.
        f"{callers} more",
        late_open <= early_open + callers,
    )


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "views": many_views,
    "waiting": slow_server,
    "million": million_calls,
}
