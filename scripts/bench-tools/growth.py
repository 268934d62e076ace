"""The same work in a project of the usual size, and in one of ten times that size."""

import itertools
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from files import save, texts
from harness import (
    Project,
    Row,
    at_most,
    expect,
    medians_of_trials,
    process,
    project,
    run,
    seconds,
)

# The usual size. A tenth of the files lie in each folder.
ACTIONS = 2_000
FILES = 10_000
RECORDS = 100_000
FOLDERS = 10
GROUPS_OF_ACTIONS = 20
FILE_BYTES = 1024
ROUNDS = 300
IDLE_SECONDS = 20
REPLY = '{"name":"Biscuit"}'


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        head = f"Content-Type: application/json\r\nContent-Length: {len(REPLY)}"
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{REPLY}".encode())


@contextmanager
def api_url() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def description(actions: int, url: str) -> str:
    parameter = {
        "name": "id",
        "in": "path",
        "required": True,
        "schema": {"type": "integer"},
    }
    paths = {
        f"/things-{number}/{{id}}": {
            "get": {
                "operationId": f"get-{number}",
                "tags": [f"group-{number % GROUPS_OF_ACTIONS}"],
                "description": text.decode(),
                "parameters": [parameter],
                "responses": {"200": {"description": "The thing."}},
            }
        }
        for number, text in enumerate(texts(actions, 256))
    }
    info = {"title": "Things", "version": "1"}
    return json.dumps(
        {"openapi": "3.0.3", "info": info, "servers": [{"url": url}], "paths": paths}
    )


@dataclass
class Grown:
    made: Project
    scale: int

    def records(self) -> int:
        last = self.made.ctxfs("history", "export", "--agent", "operator", "-n", "1")
        return int(json.loads(last)["seq"])

    def fill(self, url: str) -> None:
        actions = ACTIONS * self.scale
        (self.made.home / "api.json").write_text(description(actions, url))
        view = self.made.mount()
        groups = (view / "tools/api").glob("group-*")
        mounted = sum(len(list(group.glob("get-*[0-9]"))) for group in groups)
        expect("actions", mounted, actions)

        for folder in range(FOLDERS):
            (view / f"memory/{folder}").mkdir()
        for number, text in enumerate(texts(FILES * self.scale, FILE_BYTES)):
            save(f"{view}/memory/{number % FOLDERS}/{number}.md", text)

        # A change of mode is the cheapest thing that leaves a record.
        missing = RECORDS * self.scale - self.records()
        with (view / "memory/0/0.md").open("rb") as file:
            for number in range(missing):
                os.fchmod(file.fileno(), 0o644 if number % 2 else 0o600)
        expect("has all its records", self.records() >= RECORDS * self.scale, True)

    def description_bytes(self) -> int:
        return (self.made.home / "api.json").stat().st_size

    def mount_anew(self) -> float:
        listed: list[str] = []
        time = seconds(
            lambda: listed.extend(os.listdir(self.made.mount() / "tools/api"))
        )
        expect("has the first group", "group-0" in listed, True)
        # Or its catching up would slow the next mount.
        self.made.ctxfs("stop")
        return time


Trial = Callable[[], float]


def lookups(view: Path, scale: int) -> Trial:
    """Each name once, since the kernel would answer for it the second time."""
    numbers = random.Random(1).sample(range(1, FILES * scale, FOLDERS), ROUNDS + 1)
    paths = (f"{view}/memory/1/{number}.md" for number in numbers)
    return lambda: seconds(partial(os.stat, next(paths)))


def saves(view: Path, _scale: int) -> Trial:
    paths = (f"{view}/memory/2/new-{number}.md" for number in itertools.count())
    supply = texts(ROUNDS + 1, FILE_BYTES)
    return lambda: seconds(partial(save, next(paths), next(supply)))


def calls(view: Path, _scale: int) -> Trial:
    command = view / "tools/api/group-0/get-0", "--id", "1"
    expect("the reply", json.loads(run(*command)), json.loads(REPLY))
    return partial(seconds, process(*command))


def tails(view: Path, _scale: int) -> Trial:
    day = max((view / "history/operator").glob("*.jsonl"))
    tail, modes = process("tail", day), itertools.cycle((0o600, 0o644))
    expect("lines of the tail", len(run("tail", day).splitlines()), 10)

    def trial() -> float:
        # A new record, so that the kernel's cache does not hold the whole answer.
        (view / "memory/3/3.md").chmod(next(modes))
        return seconds(tail)

    return trial


def idleness(made: Project) -> Row:
    made.settle()
    before = made.cpu_ticks()
    time.sleep(IDLE_SECONDS)
    ticks = made.cpu_ticks() - before
    work = f"An idle daemon at ten times the size, for {IDLE_SECONDS} s"
    measured = f"{ticks} ticks of CPU, of {1000 // os.sysconf('SC_CLK_TCK')} ms each"
    return Row(work, measured, "", "none", ticks == 0)


def growth(binary: Path) -> Iterator[Row]:
    config = '[tools.api]\nopenapi = "api.json"\n'
    with (
        api_url() as url,
        project(binary, config) as small,
        project(binary, config) as large,
    ):
        usual, tenfold = Grown(small, 1), Grown(large, 10)
        usual.fill(url)
        tenfold.fill(url)

        crowd = f"a folder of {FILES * 10 // FOLDERS:,}, among {FILES * 10:,} files"
        works = {
            f"A lookup in {crowd}": lookups,
            f"A call, among {ACTIONS * 10:,} actions": calls,
            f"`tail` of a history of {RECORDS * 10:,} records": tails,
            f"A save in {crowd}": saves,
        }
        with small.new_view() as small_view, large.new_view() as large_view:
            small.settle()
            large.settle()
            for work, prepare in works.items():
                ours, theirs = medians_of_trials(
                    ROUNDS, prepare(large_view, 10), prepare(small_view, 1)
                )
                yield at_most(1.5, work, ours, "a tenth of the size", theirs)

        yield idleness(large)

        small.ctxfs("stop")
        large.ctxfs("stop")

        ours, theirs = medians_of_trials(5, tenfold.mount_anew, usual.mount_anew)
        times = round(tenfold.description_bytes() / usual.description_bytes(), 1)
        work = f"Mount with {ACTIONS * 10:,} actions, until they are listed"
        yield at_most(times, work, ours, "a tenth of the size", theirs)


GROUPS = {"growth": growth}
