"""What the services have in common: a folder, a port, a process and a log."""

import os
import secrets
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from direct import Api

# What scripts/services has installed.
TOOLS = Path(__file__).resolve().parents[3] / "target/services-tools"
PYTHON_PROGRAMS = TOOLS / "python/bin"
START_SECONDS = 300

Word = str | Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server(ABC):
    # The folder of the service's programs.
    programs = PYTHON_PROGRAMS
    # A path that answers once the service is up.
    probe: str

    def __init__(self, home: Path) -> None:
        home.mkdir()
        self.home = home
        self.log = home / "output.log"
        self.port = free_port()
        self.api = Api(f"http://127.0.0.1:{self.port}")
        self.secret = secrets.token_hex(20)
        # None of the caller's variables, which could point a service at real data.
        self.environment = {"HOME": str(home), "PATH": f"{self.programs}:{os.defpath}"}
        self.identity: dict[str, Any] = {}
        self.process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[Word]:
        """Sets the service up, and returns the command that serves it."""

    @abstractmethod
    def sign_in(self) -> dict[str, str]:
        """Gives `api` its credential, and returns the variables that the config names."""

    def run(self, *command: Word) -> str:
        done = subprocess.run(
            command,
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=START_SECONDS,
            check=False,
            **self.identity,
        )
        if done.returncode != 0:
            raise OSError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return str(done.stdout)

    def start(self) -> None:
        command = self.prepare()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.home,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.identity,
            )

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.is_running() and time.monotonic() < deadline:
            with suppress(OSError):
                self.api.fetch("GET", self.probe)
                return
            time.sleep(0.2)
        output = self.log.read_text(encoding="utf-8", errors="replace")
        raise OSError(f"{self.home.name} did not start:\n{output[-3000:]}")

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> None:
        """Kills the service with its children. Its state is thrown away in any case."""
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
