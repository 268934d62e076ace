"""Gitea pages with a Link header, 30 issues at a time."""

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api

ISSUES = "gitea/issue/list-issues --owner deploy --repo backlog"


def do(agent: Agent, gitea: Api) -> None:
    repo = seeds.repository(gitea, "backlog")
    label = gitea.post(f"{repo}/labels", {"name": "triage", "color": "#ee0701"})["id"]
    # Every twelfth is closed, which leaves 64 open among 70.
    made = [
        gitea.post(f"{repo}/issues", {"title": f"Fault {n}", "closed": n % 12 == 0})
        for n in range(70)
    ]
    wanted = sorted(issue["number"] for issue in made if issue["state"] == "open")
    expect("open issues", len(wanted), 64)

    page = agent.do(f"{ISSUES} | jq length")
    expect("issues on one page", page.json(), 30)
    expect_in("the note on one page", page.stderr, "--all-pages")
    expect("lines of that note", len(page.stderr.splitlines()), 1)

    whole = agent.do(f"{ISSUES} --all-pages | jq -c 'map(.number) | sort'")
    expect("issues on all pages", whole.json(), wanted)
    expect("notes on all pages", whole.stderr, "")

    agent.do(f"""
        {ISSUES} --all-pages | jq '.[].number' |
          xargs -n1 gitea/issue/add-label --owner deploy --repo backlog --labels {label} --index >/dev/null
    """)
    labelled = [
        issue["number"]
        for issue in made
        if gitea.get(f"{repo}/issues/{issue['number']}/labels")
    ]
    expect("labelled issues", labelled, wanted)
