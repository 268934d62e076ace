"""Reviewing runs, at the terminal and in the console, when there are very many."""

import json
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from growth import api_url, description
from harness import (
    Project,
    Row,
    expect,
    medians,
    milliseconds,
    process,
    project,
    seconds,
)

RUNS = 10_000
CALLS = 10_000
RECORDS_OF_A_RUN = 100_000
LARGE_RUNS = 10
ROUNDS = 10
QUICK_SECONDS = 0.25
# A change of mode is the cheapest thing that leaves a record.
FILL = """import os, sys
file = os.open("memory/notes", os.O_CREAT | os.O_WRONLY)
for number in range(int(sys.argv[1])):
    os.fchmod(file, 0o644 if number % 2 else 0o600)"""


def fill(made: Project) -> None:
    line = process(*made.command("exec", "--agent", "bot", "true"))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: line(), range(RUNS)))
    python = ["run", "--agent", "bot", "--", "python3", "-c", FILL]
    for _ in range(LARGE_RUNS - 1):
        made.ctxfs(*python, str(RECORDS_OF_A_RUN))
    calls = f"for n in $(seq {CALLS}); do tools/api/group-0/get-0 $n; done >/dev/null"
    rest = str(RECORDS_OF_A_RUN - 3 * CALLS)
    script = f'{calls}; python3 -c "$0" {rest}'
    made.ctxfs("run", "--agent", "bot", "--", "bash", "-c", script, FILL)


def quick(work: str, once: Callable[[], object]) -> Row:
    [time] = medians(ROUNDS, once)
    target = milliseconds(QUICK_SECONDS)
    return Row(work, milliseconds(time), "", target, time <= QUICK_SECONDS)


def fetch(url: str, token: str) -> None:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request) as response:
        response.read()


def review(binary: Path) -> Iterator[Row]:
    config = 'tools.api.openapi = "api.json"\nagents.bot.read = ["tools/api"]\n'
    with api_url() as url, project(binary, config) as made:
        (made.home / "api.json").write_text(description(1, url))
        print("Making the runs, for some minutes", file=sys.stderr)
        fill(made)
        runs = json.loads(made.ctxfs("runs", "--format", "json"))
        expect("runs", len(runs), RUNS + LARGE_RUNS)
        expect("the last run's calls", runs[0]["calls"], CALLS)
        expect("is large enough", runs[0]["records"] >= RECORDS_OF_A_RUN, True)
        for words in (["runs"], ["runs", "--task", "seq"], ["show", "last"]):
            yield quick(f"`ctxfs {' '.join(words)}`", process(*made.command(*words)))

        token = made.ctxfs("token", "create", "--agent", "operator").strip()
        command = made.command("serve", "--listen", "0")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                base = server.stdout.readline().partition("/sign-in")[0]
                pages = {
                    "Needs you": "/",
                    "Runs, with its plots": "/runs",
                    "The large run": "/runs/last",
                    "Its end": "/runs/last?latest=1",
                    "The last of its 30,000 folded records": "/runs/last?after=29800&until=30000",
                }
                for name, path in pages.items():
                    yield quick(f"Console: {name}", partial(fetch, base + path, token))
            finally:
                server.terminate()
        time = seconds(process(*made.command("runs", "--reindex")))
        yield Row("Indexing it all anew", f"{time:.1f} s", "", "", None)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {"review": review}
