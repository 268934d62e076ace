"""Jupyter's description types `content` as a string, but a notebook's is an object."""

import json

from checks import expect, expect_in
from confined import Agent
from direct import Api

CELL = {"id": "a", "cell_type": "markdown", "metadata": {}, "source": "# Café ☕"}
NOTEBOOK = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [CELL]}


def do(agent: Agent, jupyter: Api) -> None:
    model = {"type": "notebook", "format": "json", "content": NOTEBOOK}
    (agent.workspace / "model.json").write_text(json.dumps(model), encoding="utf-8")
    save = "contents/put-api-contents-path --path.path sales.ipynb --json - </workspace/model.json"

    refused = agent.do(f"jupyter-as-published/{save}", code=2)
    expect_in("the refusal without the overlay", refused.stderr, "content")
    expect("files after the refusal", jupyter.get("/api/contents")["content"], [])

    agent.do(f"jupyter/{save}")
    saved = jupyter.get("/api/contents/sales.ipynb")
    expect("the notebook", (saved["type"], saved["content"]), ("notebook", NOTEBOOK))
