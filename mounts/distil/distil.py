#!/usr/bin/env python3
"""Proposes a procedure where the same actions have succeeded in several runs.

For an agent's `after`: it reads the new episode on stdin. See docs/guide/runs.md.
"""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import json
import os
import pprint
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

DAYS = 30
MOST_RUNS = 200
MOST_CALLS = 500
MOST_STEPS = 12
MOST_PROPOSALS = 3
# An idempotency key belongs to one call, and is left out.
OPTIONS = ("all_pages", "accept", "content_type", "select")
# The history has a mask or a hash in place of these values.
NOT_AS_SENT = re.compile(r"\*\*\*|sha256:[0-9a-f]{64}")

# Recorded values enter it only through `pprint`, as Python literals.
TEMPLATE = '''#!/usr/bin/env python3
"""PROPOSED by distil, and not reviewed: these calls succeeded in {runs} runs.

Read STEPS before you rely on it. You may edit, rename or delete this file.
"""

import argparse
import json
import os
import subprocess
import sys

# Each flag, and whether it takes plain text or JSON.
PARAMETERS = {parameters}

# `fixed` arguments were the same in every run; the `varying` ones name their flag.
STEPS = {steps}

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
for flag, kind in PARAMETERS.items():
    read = str if kind == "TEXT" else json.loads
    parser.add_argument("--" + flag, dest=flag, required=True, metavar=kind, type=read)
parser.add_argument("--dry-run", action="store_true", help="show the requests, and send nothing")
parser.add_argument("--confirm", action="store_true", help="confirm every step that needs it")
given = vars(parser.parse_args())
flags = ["--ctx.dry-run"] * given["dry_run"] + ["--ctx.confirm"] * given["confirm"]

for number, step in enumerate(STEPS, 1):
    arguments = dict(step["fixed"])
    arguments.update((name, given[flag]) for name, flag in step["varying"].items())
    action = os.path.join(os.environ.get("CONTEXT", "/context"), step["action"])
    command = [action, "--ctx.json", "-", *step["flags"], *flags]
    code = subprocess.run(command, input=json.dumps(arguments).encode()).returncode
    if code != 0:
        print(f"stopped at step {{number}} of {{len(STEPS)}}", file=sys.stderr)
        sys.exit(code)
'''


@dataclass
class Call:
    action: str
    args: dict[str, Any]
    flags: list[str]

    @property
    def shape(self) -> str:
        """What two calls must share to be the same step."""
        return json.dumps([self.action, sorted(self.args), self.flags])


Shapes = tuple[str, ...]


def front_matter(episode: str) -> dict[str, str]:
    head = episode.partition("\n---\n")[0]
    return dict(re.findall(r'^(\w+): "([^"]*)"$', head, re.MULTILINE))


def records(history: Path) -> Iterator[dict[str, Any]]:
    for day in sorted(history.glob("*.jsonl"))[-DAYS:]:
        with day.open("rb") as lines:
            # Another run may be writing the last line.
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def call_of(record: dict[str, Any]) -> Call | None:
    """None if the record has too little to make the call again."""
    if "args_sha256" in record:
        return None
    options = record.get("options", {})
    flags = [
        f"--ctx.{name.replace('_', '-')}"
        + ("" if options[name] is True else f"={options[name]}")
        for name in OPTIONS
        if name in options
    ]
    return Call(record["path"], record.get("args", {}), flags)


def successful_runs(history: Path, newest: str) -> dict[str, list[Call | None]]:
    """The calls that succeeded in each run that did, in the order in which they were made."""
    calls: dict[str, dict[int, Call | None]] = {}
    succeeded, done = set(), {newest}
    for record in records(history):
        kind, run = record["kind"], record.get("run", "")
        if kind == "call" and not record["path"].startswith("tools/ctx/"):
            calls.setdefault(run, {})[record["seq"]] = call_of(record)
        elif kind == "result" and record.get("exit") == 0:
            succeeded.add(record["call"])
        elif kind == "run" and record.get("outcome") == "done":
            done.add(run)
    earlier = [run for run in calls if run in done and run != newest][-MOST_RUNS:]
    return {
        run: [call for seq, call in calls.get(run, {}).items() if seq in succeeded][
            :MOST_CALLS
        ]
        for run in [*earlier, newest]
    }


def sequences(calls: list[Call | None]) -> dict[Shapes, list[Call]]:
    """Each stretch of consecutive calls that has more than one action."""
    found: dict[Shapes, list[Call]] = {}
    shapes = [call.shape if call else "" for call in calls]
    for start in range(len(calls)):
        stretch: list[Call] = []
        for call in calls[start : start + MOST_STEPS]:
            if call is None:
                break
            stretch = [*stretch, call]
            if any(other.action != call.action for other in stretch):
                found.setdefault(tuple(shapes[start : start + len(stretch)]), stretch)
    return found


def recurring(
    runs: dict[str, list[Call | None]], newest: str
) -> dict[Shapes, list[list[Call]]]:
    """The newest run's sequences, each as every run that has it made it."""
    examples = {shapes: [calls] for shapes, calls in sequences(runs[newest]).items()}
    for run in runs.keys() - {newest}:
        for shapes, calls in sequences(runs[run]).items():
            if shapes in examples:
                examples[shapes].append(calls)
    return examples


def is_nothing_new(shapes: Shapes, known: Shapes) -> bool:
    """Whether it is a part of `known`, or only more turns of the same loop."""
    return set(pairwise(shapes)) <= {*pairwise(known), (known[-1], known[0])}


def slug(text: str) -> str:
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", text)
    return "-".join(words).lower()[:40].strip("-") or "value"


def unused_flag(name: str, taken: set[str]) -> str:
    flag, number = slug(name), 1
    while flag in taken or flag in ("help", "confirm", "dry-run"):
        number += 1
        flag = f"{slug(name)}-{number}"
    return flag


def procedure(examples: list[list[Call]]) -> str:
    parameters: dict[str, str] = {}
    # Arguments that were equal within every run share a flag.
    flags: dict[str, str] = {}
    steps = []
    for index, calls in enumerate(zip(*examples)):
        fixed, varying = {}, {}
        for name, value in calls[0].args.items():
            values = [call.args[name] for call in calls]
            texts = [json.dumps(one, sort_keys=True) for one in values]
            is_known = not any(NOT_AS_SENT.search(text) for text in texts)
            if is_known and len(set(texts)) == 1:
                fixed[name] = value
                continue
            key = json.dumps(texts if is_known else [index, name])
            varying[name] = flags.setdefault(key, unused_flag(name, set(parameters)))
            is_text = all(isinstance(one, str) for one in values)
            parameters[flags[key]] = "TEXT" if is_text else "JSON"
        first = calls[0]
        steps.append(
            {
                "action": first.action,
                "fixed": fixed,
                "varying": varying,
                "flags": first.flags,
            }
        )
    return TEMPLATE.format(
        runs=len(examples), parameters=literal(parameters), steps=literal(steps)
    )


def literal(value: object) -> str:
    return pprint.pformat(value, width=90, sort_dicts=False).replace(
        "\n", "\n" + " " * 8
    )


def propose(folder: Path, shapes: Shapes, examples: list[list[Call]]) -> None:
    first, last = (slug(Path(examples[0][end].action).name) for end in (0, -1))
    mark = hashlib.sha256("".join(shapes).encode()).hexdigest()[:6]
    path = folder / f"proposed-{first}-to-{last}-{mark}"
    text = procedure(examples)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
    except FileExistsError:
        return
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    print(f"distil: proposed memory/procedures/{path.name}", file=sys.stderr)


def distil(context: Path, agent: str, run: str, least_runs: int) -> None:
    examples = recurring(successful_runs(context / "history" / agent, run), run)
    common = [shapes for shapes in examples if len(examples[shapes]) >= least_runs]
    if not common:
        return
    folder = context / "memory/procedures"
    folder.mkdir(exist_ok=True)
    # It outlasts the proposals, so that one that was deleted stays deleted.
    with (folder / ".distilled").open("a+", encoding="utf-8") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        ledger.seek(0)
        known = [tuple(json.loads(line)) for line in ledger if line.strip()]
        most = len(known) + MOST_PROPOSALS
        for shapes in sorted(common, key=len, reverse=True):
            if len(known) < most and not any(
                is_nothing_new(shapes, old) for old in known
            ):
                propose(folder, shapes, examples[shapes])
                known.append(shapes)
                ledger.write(json.dumps(shapes) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=2, help="how many runs must agree (2)"
    )
    least_runs = parser.parse_args().runs
    if least_runs < 2:
        parser.error("--runs must be 2 or more: one run cannot show what varies")
    episode = front_matter(sys.stdin.read())
    if not {"run", "agent", "outcome"} <= episode.keys():
        parser.error("stdin is not an episode; give it a file of memory/episodes")
    if episode["outcome"] != "done":
        return
    context = Path(os.environ.get("CONTEXT", "/context"))
    try:
        distil(context, episode["agent"], episode["run"], least_runs)
    except (OSError, ValueError) as error:
        sys.exit(f"distil: {error}")


if __name__ == "__main__":
    main()
