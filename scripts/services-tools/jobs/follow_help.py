"""Gitea calls the body of a new label optional, yet refuses one without name and color."""

import re

import seeds
from checks import expect
from confined import Agent
from direct import Api


def do(agent: Agent, gitea: Api) -> None:
    repo = seeds.repository(gitea, "labels")
    operation = gitea.get("/swagger.v1.json")["paths"]["/repos/{owner}/{repo}/labels"]
    [body] = [one for one in operation["post"]["parameters"] if one["in"] == "body"]
    expect("whether the body is required", body.get("required", False), False)

    shown = agent.do("cat gitea/issue/create-label").stdout
    required = shown.partition("Required:")[2].partition("Optional:")[0]
    flags = re.findall(r"^  --(\S+)", required, re.MULTILINE)
    expect("the required flags", flags, ["owner", "repo", "name", "color"])

    [example] = re.findall(r"^Example: (.*)", shown, re.MULTILINE)
    made = agent.do(example.replace("OWNER", "deploy").replace("REPO", "labels"))
    expect("labels after the example", gitea.get(f"{repo}/labels"), [made.json()])
