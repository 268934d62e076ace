"""What every benchmark uses: a project with a daemon of its own, a clock, and rows."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# What scripts/bench has installed.
TOOLS = ROOT / "target/bench-tools"
TIMEOUT_SECONDS = 300
# Otherwise figures would depend on what is in the cache, and on how far embedding has got.
NO_MODELS = "search.model = false\n"

Word = str | Path


@dataclass
class Row:
    work: str
    measured: str
    baseline: str
    target: str
    # None for a figure that is only reported.
    is_met: bool | None


def print_table(rows: Iterator[Row]) -> int:
    """Prints each as it comes, and gives the exit code: 1 if a target is missed."""

    def print_cells(*cells: str) -> None:
        escaped = (cell.replace("|", r"\|") for cell in cells)
        print(f"| {' | '.join(escaped)} |", flush=True)

    print_cells("Work", "Measured", "Baseline", "Target", "Met")
    print("|---|---|---|---|---|", flush=True)
    has_missed = False
    for row in rows:
        verdict = {True: "yes", False: "**no**", None: ""}[row.is_met]
        print_cells(row.work, row.measured, row.baseline, row.target, verdict)
        has_missed |= row.is_met is False
    return int(has_missed)


def milliseconds(seconds: float) -> str:
    decimals = 3 if seconds < 0.001 else 2 if seconds < 0.01 else 0
    return f"{seconds * 1000:.{decimals}f} ms"


def at_most(times: float, work: str, ours: float, name: str, theirs: float) -> Row:
    """The usual row: one time against another, both in seconds."""
    measured = f"{milliseconds(ours)}, {ours / theirs:.2f} times"
    baseline = f"{name}: {milliseconds(theirs)}"
    return Row(work, measured, baseline, f"{times:g} times", ours <= times * theirs)


def run(*command: Word) -> str:
    return subprocess.run(
        command,
        check=True,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        timeout=TIMEOUT_SECONDS,
    ).stdout


def process(*command: Word) -> Callable[[], None]:
    """Runs a command as cheaply as Python can. Its output goes to a file in memory,
    since grep stops early when it writes to /dev/null."""
    words, environment = [str(word) for word in command], dict(os.environ)

    def once() -> None:
        output = os.memfd_create("output")
        actions = [(os.POSIX_SPAWN_DUP2, output, 1)]
        pid = os.posix_spawnp(words[0], words, environment, file_actions=actions)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.close(output)
        if code != 0:
            raise subprocess.CalledProcessError(code, words)

    return once


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    return medians_of_trials(rounds, *(partial(seconds, work) for work in works))


def medians_of_trials(rounds: int, *trials: Callable[[], float]) -> list[float]:
    """Each trial returns its own time, so it can prepare and check off the clock.
    After one unmeasured round, they take turns, so that noise falls on all alike."""
    times = [[trial() for trial in trials] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:])]


def expect(what: str, found: object, wanted: object) -> None:
    """Stops a benchmark that did not do its work."""
    if found != wanted:
        raise RuntimeError(f"{what}: expected {wanted!r}, found {found!r}")


@dataclass
class Project:
    binary: Path
    home: Path
    # The first lines of every config.
    preamble: str

    def command(self, *words: Word) -> list[Word]:
        config, data = self.home / "ctxfs.toml", self.home / "data"
        return [self.binary, "--config", config, "--data", data, *words]

    def configure(self, config: str) -> None:
        (self.home / "ctxfs.toml").write_text(self.preamble + config, encoding="utf-8")

    def ctxfs(self, *words: Word) -> str:
        return run(*self.command(*words))

    def mount(self, name: str = "context", agent: str = "operator") -> Path:
        command = self.command("mount", self.home / name, "--agent", agent)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return self.home / name

    @contextmanager
    def new_view(self) -> Iterator[Path]:
        """A further view, of which the kernel has cached nothing."""
        view = self.mount("new-view")
        try:
            yield view
        finally:
            self.ctxfs("unmount", view)

    def pid(self) -> int:
        return int(json.loads(self.ctxfs("status", "--format", "json"))["pid"])

    def resident_mb(self) -> float:
        status = Path(f"/proc/{self.pid()}/status").read_text(encoding="utf-8")
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6

    def cpu_ticks(self) -> int:
        stat = Path(f"/proc/{self.pid()}/stat").read_text(encoding="utf-8")
        return sum(map(int, stat.rpartition(") ")[2].split()[11:13]))

    def settle(self) -> None:
        """Waits for the indexing that follows new files, which would be timed too."""
        before, deadline = None, time.monotonic() + TIMEOUT_SECONDS
        while before != (before := self.cpu_ticks()):
            if time.monotonic() > deadline:
                raise TimeoutError("the daemon does not come to rest")
            time.sleep(2.5)


@contextmanager
def project(
    binary: Path, config: str = "", preamble: str = NO_MODELS
) -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="ctxfs-bench.") as home:
        made = Project(binary, Path(home).resolve(), preamble)
        made.configure(config)
        try:
            yield made
        finally:
            made.ctxfs("stop")
