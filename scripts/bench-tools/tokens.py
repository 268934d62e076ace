"""What an agent reads before a correct call: the root README, one search, one help text."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from counterparts import EVERYTHING, GITHUB, mcp_source, openapi_source
from harness import TOOLS, Project, Row, project, run

TASKS = Path(__file__).with_name("token-tasks.toml")
AGENT = '[agents.bench]\nallow = ["tools"]\n'
BUDGET = 1500

COUNT = """
const { countTokens } = require("gpt-tokenizer/encoding/o200k_base");
const texts = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(texts.map((text) => countTokens(text))));
"""


def count_tokens(texts: list[str]) -> list[int]:
    command, given = ["node", "-e", COUNT], json.dumps(texts).encode()
    return list(json.loads(subprocess.check_output(command, input=given, cwd=TOOLS)))


def usual_sources(home: Path) -> str:
    node, python = TOOLS / "node_modules/.bin", TOOLS / "python/bin"
    (home / "files").mkdir()
    return (
        openapi_source("github", GITHUB)
        + mcp_source("everything", EVERYTHING)
        + mcp_source("filesystem", node / "mcp-server-filesystem", home / "files")
        + mcp_source("graph", node / "mcp-server-memory")
        + mcp_source("notion", node / "notion-mcp-server")
        + mcp_source("playwright", node / "playwright-mcp")
        + mcp_source("git", python / "mcp-server-git")
        + mcp_source("time", python / "mcp-server-time")
    )


def actions_in(view: Path) -> list[Path]:
    return [
        file
        for file in sorted((view / "tools").rglob("*"))
        if file.is_file()
        and os.access(file, os.X_OK)
        and not file.is_relative_to(view / "tools/ctx")
    ]


def definition(action: Path) -> str:
    """As a model's API takes a tool: no output schema, and no white space."""
    schema = json.loads(run(action, "--schema"))
    kept = {key: schema[key] for key in ("name", "description", "input")}
    return json.dumps(kept, separators=(",", ":"), ensure_ascii=False)


@dataclass
class Reading:
    readme: int
    search: int
    help: int
    # The right action's place among the results, from 1.
    rank: int | None

    def total(self) -> int:
        return self.readme + self.search + self.help


def read_for(ours: Project, request: str, actions: list[str]) -> Reading:
    """In a confined run, where paths are an agent's. After a miss the right action's help
    is counted all the same, though an agent would first have to search again."""

    def inside(*command: str) -> str:
        return ours.ctxfs("run", "--agent", "bench", "--", *command)

    results = inside("search", request, "--in", "tools")
    found = re.findall(r"^/context/tools/([^:]+):", results, re.MULTILINE)
    right = next((action for action in found if action in actions), None)
    help_text = inside(f"/context/tools/{right or actions[0]}", "--help")
    readme, search, helped = count_tokens(
        [inside("cat", "README.md"), results, help_text]
    )
    return Reading(readme, search, helped, found.index(right) + 1 if right else None)


def read_all(ours: Project, view: Path) -> list[Reading]:
    tasks = tomllib.loads(TASKS.read_text(encoding="utf-8"))["tasks"]
    for actions in tasks.values():
        for action in actions:
            if not (view / "tools" / action).is_file():
                raise RuntimeError(f"{TASKS.name} names {action}, which is not mounted")
    # With no limit on its time: the models may have to be downloaded.
    subprocess.run(ours.command("index"), check=True, stdout=subprocess.DEVNULL)
    return [read_for(ours, request, actions) for request, actions in tasks.items()]


def median_total(readings: list[Reading]) -> float:
    return median(reading.total() for reading in readings)


def sizes(readings: list[Reading]) -> str:
    return (
        f"{median_total(readings):,.0f} (README {readings[0].readme}, "
        f"search {median(reading.search for reading in readings):.0f}, "
        f"help {median(reading.help for reading in readings):.0f}); "
        f"at worst {max(reading.total() for reading in readings):,}"
    )


def hits(work: str, readings: list[Reading]) -> Row:
    ranks = [reading.rank for reading in readings if reading.rank]
    measured = f"{len(ranks)} of {len(readings)} tasks; first in {ranks.count(1)}"
    return Row(work, measured, "", "", None)


def tokens(binary: Path) -> Iterator[Row]:
    with project(binary, preamble="") as ours:
        config = usual_sources(ours.home) + AGENT
        ours.configure(config)
        ours.ctxfs("check")
        view = ours.mount(agent="bench")
        usual, actions = read_all(ours, view), actions_in(view)
        everything = sum(count_tokens([definition(action) for action in actions]))
        yield Row(
            "Tokens (o200k) from nothing to a call, with one search, at the median",
            sizes(usual),
            f"all {len(actions):,} definitions: {everything:,}",
            f"{BUDGET:,}",
            median_total(usual) <= BUDGET,
        )
        yield hits("The right action is among the 10 results", usual)

        server = openapi_source("enterprise", GITHUB.with_name("ghes-3.19.json"))
        ours.configure(config + server)
        ours.ctxfs("reload")
        more = read_all(ours, view)
        yield Row(
            f"Tokens with GitHub Enterprise mounted too: {len(actions_in(view)):,} actions",
            sizes(more),
            f"without it: {median_total(usual):,.0f}",
            "no more",
            median_total(more) <= median_total(usual),
        )
        yield hits("The right action, where Enterprise's twin counts as wrong", more)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {"tokens": tokens}
