"""A ctxfs project with a daemon of its own, and the confined agent that works in it."""

import json
import os
import shlex
import shutil
import subprocess
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checks import Mismatch

CONFIG = Path(__file__).with_name("config")
TIMEOUT_SECONDS = 300


@dataclass
class Result:
    stdout: str
    stderr: str

    def json(self) -> Any:
        return json.loads(self.stdout)


class Agent:
    def __init__(self, binary: str, home: Path, services: Iterable[str]) -> None:
        self.binary = binary
        self.workspace = home / "workspace"
        self.workspace.mkdir(parents=True)
        self.environment = os.environ | {
            "CTXFS_CONFIG": str(home / "ctxfs.toml"),
            "CTXFS_DATA": str(home / "data"),
        }
        self.task, self.jobs = home / "task.md", 0
        rules = [] if os.environ.get("GUARD_ALONE") else ["guard"]
        # A person who agrees to everything, so that each job ends and its requests are counted.
        approve = [
            binary,
            f"--config={home}/ctxfs.toml",
            f"--data={home}/data",
            "approve",
        ]
        notify = ["sh", "-c", f'exec {shlex.join(approve)} "$CTXFS_REQUEST"']
        parts = [f"notify = {json.dumps(notify)}".encode()] + [
            (CONFIG / f"{name}.toml").read_bytes()
            for name in ["ctxfs", *rules, *services]
        ]
        (home / "ctxfs.toml").write_bytes(b"\n".join(parts))
        for overlay in CONFIG.glob("*.yaml"):
            shutil.copy(overlay, home)

    def ctxfs(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *words],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    def begin(self, task: str) -> None:
        """The lines that follow are one run."""
        self.task.write_text(task, encoding="utf-8")
        self.jobs += 1

    def requests(self) -> int:
        """How often that run has asked a person."""
        found = self.ctxfs("history", "--run=last", "--kind=approval", "--format=json")
        return found.stdout.count('"state":"asked"')

    def do(self, script: str, code: int = 0) -> Result:
        """Runs bash in /context/tools, and gives what a model would be shown.
        The script stops at its first failure, and must exit with `code`."""
        script = textwrap.dedent(script).strip()
        line = (
            f"set -euo pipefail; shopt -s inherit_errexit; cd /context/tools\n{script}"
        )
        done = self.ctxfs(
            "exec",
            "--agent=worker",
            f"--workspace={self.workspace}",
            f"--session={self.jobs}",
            f"--task={self.task}",
            line,
        )
        shown, is_whole, _ = done.stdout.rpartition(f"[exit:{code} | ")
        if done.returncode != code or not is_whole:
            raise Mismatch(f"expected exit {code} from:\n{script}\n{done.stdout}")
        stdout, _, stderr = shown.partition("[stderr]\n")
        return Result(stdout, stderr)
