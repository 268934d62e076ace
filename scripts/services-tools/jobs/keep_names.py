"""The user's name, `deploy`, and the token both come from variables. Only one is secret."""

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api


def do(agent: Agent, gitea: Api) -> None:
    repo = seeds.repository(gitea, "ops")
    title = "The deployment by deploy failed"
    gitea.post(f"{repo}/issues", {"title": title})
    gitea.post(f"{repo}/issues", {"title": "Leak", "body": gitea.authorization})
    get = "gitea/issue/get-issue --owner deploy --repo ops --index"

    harmless = agent.do(f"{get} 1")
    expect("the issue", harmless.json(), gitea.get(f"{repo}/issues/1"))
    expect("its title", harmless.json()["title"], title)
    expect("notes on it", harmless.stderr, "")

    # Through a file, since `exec` would mask the token itself in what it shows.
    leak = agent.do(f"{get} 2 | jq -j .body >/workspace/leak")
    body = (agent.workspace / "leak").read_text(encoding="utf-8")
    expect("the leaked token", body.removeprefix("token "), "***")
    expect_in("the note on the leak", leak.stderr, "secret")
