"""Starts the chosen services, and does their jobs. scripts/services starts it."""

import signal
import sys
import tempfile
import textwrap
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from checks import Mismatch
from confined import Agent
from direct import Api
from jobs import JOBS, Job
from servers.gitea import Gitea
from servers.jupyter import Jupyter
from servers.kinto import Kinto
from servers.prefect import Prefect
from servers.server import Server

SERVERS: dict[str, type[Server]] = {
    "gitea": Gitea,
    "kinto": Kinto,
    "prefect": Prefect,
    "jupyter": Jupyter,
}


def set_up(
    binary: str, names: list[str], clean_up: ExitStack
) -> tuple[Agent, dict[str, Api]]:
    folder = tempfile.TemporaryDirectory(prefix="ctxfs-services.")
    work = Path(clean_up.enter_context(folder)).resolve()
    # Gitea may run as another user.
    work.chmod(0o711)
    agent = Agent(binary, work / "ctxfs", names)
    clean_up.callback(agent.ctxfs, "stop")

    print(f"Starting {', '.join(names)}", file=sys.stderr)
    servers = {name: SERVERS[name](work / name) for name in names}
    for server in servers.values():
        clean_up.callback(server.stop)
        server.start()
    for server in servers.values():
        server.wait_until_up()
        agent.environment |= server.sign_in()

    checked = agent.ctxfs("check")
    if checked.returncode != 0:
        raise OSError(f"ctxfs check failed:\n{checked.stdout}")
    return agent, {name: server.api for name, server in servers.items()}


def attempt(job: Job, agent: Agent, apis: dict[str, Api]) -> tuple[bool, int]:
    """Whether it passed, and how often it asked a person."""
    start, problem = time.monotonic(), ""
    agent.begin(job.task)
    try:
        job.do(agent, *(apis[name] for name in job.services))
    except Mismatch as mismatch:
        problem = str(mismatch)
    except Exception:  # noqa: BLE001 The other jobs can still run.
        problem = traceback.format_exc()
    verdict, seconds = "FAIL" if problem else "ok", time.monotonic() - start
    services = " and ".join(job.services)
    asked = agent.requests()
    print(
        f"{verdict:4} {seconds:5.1f} s  asked {asked}  {services}: {job.title}",
        flush=True,
    )
    if problem:
        print(textwrap.indent(problem.rstrip(), "    "), flush=True)
    return not problem, asked


def main(binary: str, *chosen: str) -> int:
    for ending in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    names = [name for name in SERVERS if name in chosen]
    jobs = [job for job in JOBS if set(job.services) <= set(names)]
    with ExitStack() as clean_up:
        try:
            agent, apis = set_up(binary, names, clean_up)
        except OSError as error:
            sys.exit(f"error: {error}")
        outcomes = [attempt(job, agent, apis) for job in jobs]
    passed = sum(has_passed for has_passed, _ in outcomes)
    quiet = sum(asked == 0 for _, asked in outcomes)
    print(f"{passed} of {len(jobs)} jobs passed, and {quiet} asked nothing")
    return int(passed < len(jobs))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
