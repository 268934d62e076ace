"""One thing at a time: an action, a mount, a confined line."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from counterparts import (
    BODY,
    EVERYTHING,
    GITHUB,
    api_for,
    mcp_client,
    mcp_source,
    openapi_source,
)
from harness import (
    TOOLS,
    Project,
    Row,
    Word,
    at_most,
    expect,
    medians,
    milliseconds,
    process,
    project,
    run,
    seconds,
)

ROUNDS = 300
AGENT = '[agents.bench]\nallow = ["tools"]\n'


@contextmanager
def mcp2cli_session(home: Path) -> Iterator[list[Word]]:
    """The command that reaches server-everything through mcp2cli's daemon."""
    program = TOOLS / "python/bin/mcp2cli"
    os.environ["MCP2CLI_CACHE_DIR"] = str(home / "mcp2cli")
    run(program, "--mcp-stdio", EVERYTHING, "--session-start", "bench")
    try:
        yield [program, "--session", "bench"]
    finally:
        run(program, "--session-stop", "bench")
        del os.environ["MCP2CLI_CACHE_DIR"]


def mcp_action(binary: Path) -> Iterator[Row]:
    with (
        project(binary, mcp_source("everything", EVERYTHING) + AGENT) as ours,
        mcp_client([EVERYTHING]) as raw,
        mcp2cli_session(ours.home) as mcp2cli,
    ):
        action = ours.mount(agent="bench") / "tools/everything/echo"
        echo: list[Word] = [action, "--message", "hi"]
        rival: list[Word] = [*mcp2cli, "echo", "--message", "hi"]
        for answer in run(*echo), run(*rival), raw.call("echo", message="hi"):
            expect("the echo", answer.strip(), "Echo: hi")
        ours.settle()
        called, spawned, asked = medians(
            1000,
            process(*echo),
            process("/bin/true"),
            lambda: raw.call("echo", message="hi"),
        )
        (theirs,) = medians(11, process(*rival))
    work = "One action: `echo` on a warm server-everything"
    yield at_most(1.7, work, called, "`/bin/true` + the raw call", spawned + asked)
    yield Row(
        "The same",
        f"{milliseconds(called)}, {theirs / called:.0f} times faster",
        f"mcp2cli with its daemon: {milliseconds(theirs)}",
        "80 times faster",
        theirs >= 80 * called,
    )


def syncs_per_call(ours: Project, call: Callable[[], None]) -> float:
    calls, log = 100, ours.home / "strace.log"
    command = ["strace", "-f", "-e", "trace=fsync,fdatasync", "-o", str(log)]
    command += ["-p", str(ours.pid())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            assert strace.stderr
            if "attached" not in (said := strace.stderr.readline()):
                raise RuntimeError(f"counting syncs needs the right to trace: {said}")
            for _ in range(calls):
                call()
        finally:
            strace.terminate()
            strace.communicate()
    return len(re.findall(r"sync\(", log.read_text(encoding="utf-8"))) / calls


def openapi_action(binary: Path) -> Iterator[Row]:
    with project(binary) as ours, api_for(ours, AGENT) as api:
        notes = ours.mount(agent="bench") / "tools/api/notes"
        create: list[Word] = [notes / "create", "--text", "hello"]
        curl = [
            "curl",
            "-q",
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            f"{api.url}/notes",
        ]
        post = [*curl, "-H", "Content-Type: application/json", "-d", '{"text":"hello"}']
        ours.settle()
        pairs: dict[str, tuple[list[Word], list[str]]] = {
            "GET": ([notes / "get"], curl),
            "POST": (create, post),
        }
        for method, (action, rival) in pairs.items():
            expect("the answers", [run(*action), run(*rival)], [BODY, BODY])
            called, theirs = medians(ROUNDS, process(*action), process(*rival))
            expect("requests", api.received[f"{method} /notes"], 2 * (ROUNDS + 2))
            work = f"One OpenAPI action against loopback: {method}"
            yield at_most(1, work, called, "`curl`", theirs)
        syncs = syncs_per_call(ours, process(*create))
    work = "`fsync` and `fdatasync` calls for a `write` action"
    yield Row(work, f"{syncs:.2f}", "", "1", syncs <= 1)


def parse_seconds() -> float:
    """In a new process, as a mount is, but without the interpreter's start."""
    script = (
        "import gc, json, sys, time; gc.disable(); text = open(sys.argv[1], 'rb').read();"
        "start = time.perf_counter(); kept = json.loads(text);"
        "print(time.perf_counter() - start)"
    )
    return float(run(sys.executable, "-c", script, GITHUB))


def mount_and_list(ours: Project) -> None:
    run("ls", ours.mount() / "tools/github/issues")


def mount_github(binary: Path) -> Iterator[Row]:
    config, rounds = openapi_source("github", GITHUB), 7
    mounts, parses = [], []
    for _ in range(rounds):
        parses.append(parse_seconds())
        with project(binary, config) as ours:
            mounts.append(seconds(partial(mount_and_list, ours)))
    work = "Mount GitHub's 1,234 operations with a new daemon, until `ls` answers"
    yield at_most(4, work, median(mounts), "Python's `json.loads`", median(parses))

    with project(binary, config) as ours:
        mount_and_list(ours)
        resident = {"then": ours.resident_mb()}
        ours.settle()
        resident["once indexed, without the search models"] = ours.resident_mb()
        files = (ours.home / "context/tools/github").glob("*/*")
        expect("actions", sum(file.name != "README.md" for file in files), 1234)
    with project(binary, config, preamble="") as ours:
        mount_and_list(ours)
        ours.ctxfs("index")
        ours.settle()
        resident["once indexed, with the search models"] = ours.resident_mb()
    for when, size in resident.items():
        yield Row(f"Resident {when}", f"{size:.0f} MB", "", "120 MB", size <= 120)


def confined_line(binary: Path) -> Iterator[Row]:
    bwrap = ["bwrap", "--unshare-all", "--ro-bind", "/", "/"]
    bwrap += ["--proc", "/proc", "--dev", "/dev", "true"]
    with project(binary, AGENT) as ours:
        ours.mount(agent="bench")
        ours.settle()
        line = ours.command("exec", "--agent", "bench")
        expect("the line's output", run(*line, "echo $CONTEXT").split()[0], "/context")
        confined, bare = medians(100, process(*line, "true"), process(*bwrap))
        yield at_most(3, "`ctxfs exec true`, daemon running", confined, "`bwrap`", bare)

        with mcp_client(ours.command("mcp", "--agent", "bench")) as client:
            output = client.call("run", command="echo $CONTEXT")
            expect("the line's output", output.split()[0], "/context")
            served, bash = medians(
                ROUNDS,
                lambda: client.call("run", command="true"),
                process("bash", "-c", "true"),
            )
        yield at_most(3, "One `run` over `ctxfs mcp`", served, "`bash -c true`", bash)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "mcp": mcp_action,
    "openapi": openapi_action,
    "mount": mount_github,
    "exec": confined_line,
}
