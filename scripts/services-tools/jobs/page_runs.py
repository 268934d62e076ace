"""Prefect pages by an offset in a POST's body. It answers with a bare array, cut at 200."""

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api

RUNS = "prefect/flow-runs/read --flows.name.any_ sync --sort NAME_ASC"
NAMES = "jq -c 'map(.name)'"


def do(agent: Agent, prefect: Api) -> None:
    names = seeds.flow_runs(prefect, "sync", ["COMPLETED"] * 210)
    flows = {"flows": {"name": {"any_": ["sync"]}}}
    expect("stored runs", prefect.post("/api/flow_runs/count", flows), len(names))

    for runs, size in (f"{RUNS} --limit 70", 70), (RUNS, 200):
        whole = agent.do(f"{runs} --all-pages | {NAMES}")
        expect(f"all pages of {size}", whole.json(), names)
        page = agent.do(f"{runs} | {NAMES}")
        expect(f"one page of {size}", page.json(), names[:size])
        expect_in(f"the note on one page of {size}", page.stderr, "--all-pages")
