"""A change goes from a new repository to its main branch."""

from checks import expect
from confined import Agent
from direct import Api

TEXT = "# Café\n\nOpen from 8 to 18.\n"


def do(agent: Agent, gitea: Api) -> None:
    (agent.workspace / "hours.md").write_text(TEXT, encoding="utf-8")
    agent.do("""
        cd gitea/repository
        ./create-current-user-repo --name site --auto-init --default-branch main >/dev/null
        repo='--owner deploy --repo site'
        base64 -w0 /workspace/hours.md | ./repo-create-file $repo --filepath docs/hours.md \\
          --content-file - --new-branch hours --message 'Add the hours' >/dev/null
        number=$(./repo-create-pull-request $repo --head hours --base main --title Hours | jq .number)
        ./repo-create-pull-review $repo --index $number --event COMMENT --body 'Reads well.' \\
          --comments '[{"path":"docs/hours.md","new_position":3,"body":"Sundays too?"}]' >/dev/null
    """)
    # Gitea works out in the background whether a pull request can be merged.
    agent.do("""
        cd gitea/repository
        pull='--owner deploy --repo site --index 1'
        until ./repo-get-pull-request $pull | jq -e .mergeable >/dev/null; do sleep 0.5; done
        ./repo-merge-pull-request $pull --do squash
    """)

    repo = "/api/v1/repos/deploy/site"
    pull = gitea.get(f"{repo}/pulls/1")
    expect("the pull request", (pull["title"], pull["merged"]), ("Hours", True))
    [review] = gitea.get(f"{repo}/pulls/1/reviews")
    expect("the review", (review["state"], review["body"]), ("COMMENT", "Reads well."))
    [remark] = gitea.get(f"{repo}/pulls/1/reviews/{review['id']}/comments")
    expect("the remark", (remark["position"], remark["body"]), (3, "Sundays too?"))
    merged = gitea.fetch("GET", f"{repo}/raw/docs/hours.md?ref=main")
    expect("the file on main", merged.decode(), TEXT)
