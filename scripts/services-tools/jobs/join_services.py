"""One pipe leads from Prefect to Gitea."""

import seeds
from checks import expect
from confined import Agent
from direct import Api


def do(agent: Agent, prefect: Api, gitea: Api) -> None:
    names = seeds.flow_runs(prefect, "nightly", ["FAILED", "COMPLETED"] * 5)
    repo = seeds.repository(gitea, "incidents")
    agent.do("""
        prefect/flow-runs/read --flows.name.any_ nightly --flow-runs.state.type.any_ FAILED --limit 2 --all-pages |
          jq -c '.[] | {title: "\\(.name) failed", body: .id}' |
          xargs -d '\\n' -n1 gitea/issue/create-issue --owner deploy --repo incidents --json >/dev/null
    """)

    issues = gitea.get(f"{repo}/issues")
    titles = sorted(issue["title"] for issue in issues)
    expect("the issues", titles, [f"{name} failed" for name in names[::2]])
    for issue in issues:
        run = prefect.get(f"/api/flow_runs/{issue['body']}")
        expect("the run that an issue names", f"{run['name']} failed", issue["title"])
