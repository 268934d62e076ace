"""An upload arrives byte for byte, and a path is never sent in place of its file."""

import gzip
import random
from hashlib import sha256

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api

# More than the 1 MiB of an upload that ctxfs keeps in memory.
SIZE = 3_000_000


def do(agent: Agent, gitea: Api) -> None:
    repo = seeds.repository(gitea, "app")
    build = gzip.compress(random.Random(1).randbytes(SIZE))
    (agent.workspace / "build.tgz").write_bytes(build)
    release = agent.do(
        "gitea/repository/repo-create-release --owner deploy --repo app --tag-name v1"
    ).json()["id"]
    assets = f"{repo}/releases/{release}/assets"
    attach = (
        "cd /workspace; /context/tools/gitea/repository/repo-create-release-attachment"
        f" --owner deploy --repo app --id {release}"
    )

    refused = agent.do(f"{attach} --attachment build.tgz", code=2)
    expect_in("the refusal", refused.stderr, "--attachment-file")
    expect("attachments after the refusal", gitea.get(assets), [])

    agent.do(f"{attach} --attachment-file build.tgz")
    [asset] = gitea.get(assets)
    expect("the attachment's name", asset["name"], "build.tgz")
    stored = gitea.fetch("GET", asset["browser_download_url"].removeprefix(gitea.url))
    expect("its SHA-256", sha256(stored).hexdigest(), sha256(build).hexdigest())
