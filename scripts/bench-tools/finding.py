"""How often search finds the right action, and what an agent reads on the way to it."""

import argparse
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from counterparts import EVERYTHING, GITHUB, mcp_source, openapi_source
from harness import TOOLS, Project, Row, print_table, project, run

TASKS = Path(__file__).with_name("tasks")
SETS = ["development", "tuning", "held-out"]
# The share of tasks whose right action is among the first so many.
TARGETS = {("request", 5): 0.65, ("query", 5): 0.90, ("query", 1): 0.70}
FORMS = {"request": "requests in everyday words", "query": "short queries"}
# An agent that finds nothing right among these searches again.
RESULTS_READ = 5
BUDGET = 1000

COUNT = """
const { countTokens } = require("gpt-tokenizer/encoding/o200k_base");
const texts = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(texts.map((text) => countTokens(text))));
"""


def count_tokens(texts: list[str]) -> list[int]:
    command, given = ["node", "-e", COUNT], json.dumps(texts).encode()
    return list(json.loads(subprocess.check_output(command, input=given, cwd=TOOLS)))


def all_sources(home: Path, apis: Path) -> str:
    node, python = TOOLS / "node_modules/.bin", TOOLS / "python/bin"
    (home / "files").mkdir()
    return (
        openapi_source("github", GITHUB)
        + openapi_source("stripe", apis / "openapi/stripe-2023-3.0.yaml")
        + openapi_source("kubernetes", apis / "openapi/kubernetes-2.0.json")
        + openapi_source("adyen", apis / "openapi/adyen-checkout-3.1.yaml")
        # Nothing is called.
        + '[tools.linear]\ngraphql = "http://127.0.0.1:9"\n'
        + f"schema = {json.dumps(str(apis / 'graphql/linear.graphql'))}\n"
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
class Search:
    """What a search printed, and the actions in that."""

    text: str
    found: list[str]

    def right_among(self, first: int, actions: list[str]) -> str | None:
        return next((path for path in self.found[:first] if path in actions), None)


@dataclass
class Task:
    actions: list[str]
    searches: dict[str, Search]


def search(view: Path, words: str) -> Search:
    text = run(view / "tools/ctx/search", "--in", "tools", "--", words)
    start = len(f"{view}/tools/")
    return Search(text, [line[start:].split(":")[0] for line in text.splitlines()])


def try_tasks(view: Path, part: str) -> list[Task]:
    file = TASKS / f"{part}.toml"
    tasks = tomllib.loads(file.read_text(encoding="utf-8"))["tasks"]
    for action in (action for task in tasks for action in task["actions"]):
        if not (view / "tools" / action).is_file():
            raise RuntimeError(f"{file.name} names {action}, which is not mounted")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        done = {
            form: list(pool.map(search, [view] * len(tasks), [t[form] for t in tasks]))
            for form in FORMS
        }
    return [
        Task(task["actions"], {form: done[form][index] for form in FORMS})
        for index, task in enumerate(tasks)
    ]


def hits(part: str, tasks: list[Task]) -> Iterator[Row]:
    for form, name in FORMS.items():
        for first in 5, 1:
            found = (t.searches[form].right_among(first, t.actions) for t in tasks)
            share = fmean(map(bool, found))
            target = TARGETS.get((form, first)) if part == "held-out" else None
            place = "first" if first == 1 else f"among the first {first}"
            yield Row(
                f"{len(tasks)} {part} {name}: the right action is {place}",
                f"{share:.0%}",
                "",
                f"{target:.0%}" if target else "",
                share >= target if target else None,
            )


def reading(view: Path, task: Task, forms: list[str]) -> list[str]:
    """The root README, and a search and a help text for each try. A try that misses
    costs the first result's help. If all of `forms` miss, one more try is counted."""
    texts = [(view / "README.md").read_text(encoding="utf-8")]
    for form in forms:
        tried = task.searches[form]
        right = tried.right_among(RESULTS_READ, task.actions)
        texts += [tried.text, run(view / "tools" / (right or tried.found[0]), "--help")]
        if right:
            return texts
    return [*texts, texts[-2], run(view / "tools" / task.actions[0], "--help")]


def tokens(view: Path, tasks: list[Task], forms: list[str]) -> list[int]:
    """With the paths that a confined agent sees."""
    read = ["\n".join(reading(view, task, forms)) for task in tasks]
    return count_tokens([text.replace(str(view), "/context") for text in read])


def token_row(work: str, counts: list[int], baseline: str) -> Row:
    measured = f"{median(counts):,.0f}; mean {fmean(counts):,.0f}, most {max(counts):,}"
    return Row(work, measured, baseline, f"{BUDGET:,}", median(counts) <= BUDGET)


def indexed(ours: Project) -> None:
    # With no limit on its time: the models may have to be downloaded.
    subprocess.run(ours.command("index"), check=True, stdout=subprocess.DEVNULL)


def rows(binary: Path, apis: Path, sets: list[str]) -> Iterator[Row]:
    with project(binary, preamble="") as ours:
        config = all_sources(ours.home, apis)
        ours.configure(config)
        view = ours.mount()
        indexed(ours)
        for part in sets:
            tasks = try_tasks(view, part)
            yield from hits(part, tasks)
        if part != "held-out":
            return
        actions = actions_in(view)
        everything = sum(count_tokens([definition(action) for action in actions]))
        work = "Tokens (o200k) from nothing to a right call, at the median"
        baseline = f"all {len(actions):,} definitions: {everything:,}"
        yield token_row(work, tokens(view, tasks, ["query"]), baseline)
        counts = tokens(view, tasks, ["request", "query"])
        yield token_row("The same, trying the request's own words first", counts, "")

        server = openapi_source("enterprise", GITHUB.with_name("ghes-3.19.json"))
        ours.configure(config + server)
        ours.ctxfs("reload")
        indexed(ours)
        counts = tokens(view, try_tasks(view, part), ["query"])
        yield token_row("The first, with GitHub Enterprise mounted too", counts, "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval-tools")
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("apis", type=Path, help="the folder of API descriptions")
    parser.add_argument(
        "--development", action="store_true", help="leave the held-out half alone"
    )
    options = parser.parse_args()
    sets = SETS[:-1] if options.development else SETS
    return print_table(rows(options.binary.resolve(), options.apis.resolve(), sets))


if __name__ == "__main__":
    sys.exit(main())
