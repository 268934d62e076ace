"""Several daemons on one PostgreSQL database, all on this machine."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from counterparts import api_for
from harness import NO_MODELS, ROOT, Row, expect, project, run, seconds

AGENTS = 8
STEPS = 100
GRANTS = '[agents."worker-*"]\nallow = ["tools/api"]\nwrite = ["memory/shared/team"]\n'
WORK = {
    "new files of 1 KiB": 'printf %1024s "" >"$1/memory/$2-$step"',
    "appends to one shared file": 'echo "$step" >>"$1/memory/shared/team/$2"',
    "calls of a `write` action": '"$1/tools/api/notes/create" --text hello >/dev/null',
}


@contextmanager
def cluster() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="ctxfs-postgres.") as folder:
        try:
            yield run(ROOT / "scripts/postgres", "start", folder).strip()
        finally:
            run(ROOT / "scripts/postgres", "stop", folder)


def work_in(views: list[Path], line: str, label: str) -> None:
    loop = f"for ((step = 0; step < {STEPS}; step++)); do {line}; done"
    shells = [
        subprocess.Popen(["bash", "-ec", loop, "bash", view, label]) for view in views
    ]
    expect("exit codes", {shell.wait() for shell in shells}, {0})


def rates(binary: Path, store: str, daemons: int) -> list[float]:
    """For each kind of WORK, by AGENTS agents, which are dealt out to the daemons."""
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(project(binary, preamble=NO_MODELS + store))
            for _ in range(daemons)
        ]
        apis = [stack.enter_context(api_for(host, GRANTS)) for host in hosts]
        views = [
            hosts[n % daemons].mount(f"view-{n}", f"worker-{n}") for n in range(AGENTS)
        ]
        times = [
            median(seconds(partial(work_in, views, line, f"r{n}")) for n in range(3))
            for line in WORK.values()
        ]
        done = AGENTS * STEPS
        expect("files", sum(len(list(v.glob("memory/r2-*"))) for v in views), done)
        log = views[0] / "memory/shared/team/r2"
        expect("lines", log.read_bytes().count(b"\n"), done)
        expect("calls", sum(api.received["POST /notes"] for api in apis), 3 * done)
        hosts[0].ctxfs("history", "verify")
    return [done / taken for taken in times]


def fleet(binary: Path) -> Iterator[Row]:
    alone = rates(binary, "", 1)
    with cluster() as url:
        for daemons in (1, 2, 4):
            run("psql", "-c", f"CREATE DATABASE fleet{daemons}", f"{url}/postgres")
            shared = rates(binary, f'store = "{url}/fleet{daemons}"\n', daemons)
            for name, ours, theirs in zip(WORK, shared, alone):
                work = f"On PostgreSQL, daemons = {daemons}: {name}"
                baseline = f"SQLite: {theirs:,.0f} a second"
                yield Row(work, f"{ours:,.0f} a second", baseline, "", None)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {"fleet": fleet}
