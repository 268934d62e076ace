"""What the guard adds to a call, in a run that has seen untrusted text."""

from collections.abc import Iterator
from pathlib import Path

from counterparts import api_for
from harness import Row, Word, at_most, expect, medians, process, project, run

AGENTS = """
[agents.plain]
allow = ["tools"]
[agents.guarded]
allow = ["tools"]
guard = true
# So that its value has to be found in what the run has read.
steering = { "tools/api" = ["text"] }
"""
ROUNDS = 1000


def guarded_call(binary: Path) -> Iterator[Row]:
    with project(binary) as ours, api_for(ours, AGENTS) as api:
        views = [ours.mount(agent, agent) for agent in ("guarded", "plain")]
        for view in views:
            for number in range(200):
                note = view / f"memory/{number}.md"
                note.write_text(f"id-{number} " + "filler " * 1000, encoding="utf-8")
                note.read_bytes()
            run(view / "tools/api/notes/get")
        ours.settle()
        calls: dict[str, list[Word]] = {"create": ["--text", "id-0"], "get": []}
        for name, flags in calls.items():
            works = [process(view / "tools/api/notes" / name, *flags) for view in views]
            guarded, plain = medians(ROUNDS, *works)
            kind = "write with a vouched value" if flags else "read"
            yield at_most(1.1, f"A guarded {kind}", guarded, "unguarded", plain)
        expect("the writes", api.received["POST /notes"], 2 * (ROUNDS + 1))


GROUPS = {"guard": guarded_call}
