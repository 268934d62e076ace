"""Prefect's filters are objects four levels deep, in the body of a POST."""

import json

import seeds
from checks import expect
from confined import Agent
from direct import Api

FILTER = {
    "flows": {"name": {"any_": ["backup"]}},
    "flow_runs": {"state": {"type": {"any_": ["FAILED", "CRASHED"]}}},
    "sort": "NAME_ASC",
}
FLAGS = (
    "--flows.name.any_ backup --flow-runs.state.type.any_ FAILED"
    " --flow-runs.state.type.any_ CRASHED --sort NAME_ASC"
)


def do(agent: Agent, prefect: Api) -> None:
    names = seeds.flow_runs(prefect, "backup", ["FAILED", "COMPLETED", "CRASHED"] * 2)
    seeds.flow_runs(prefect, "report", ["FAILED"])
    wanted = [run["name"] for run in prefect.post("/api/flow_runs/filter", FILTER)]
    expect("failed backups", wanted, [names[n] for n in (0, 2, 3, 5)])

    for arguments in FLAGS, f"--json '{json.dumps(FILTER)}'":
        found = agent.do(f"prefect/flow-runs/read {arguments} | jq 'map(.name)'")
        expect(f"runs for {arguments}", found.json(), wanted)
