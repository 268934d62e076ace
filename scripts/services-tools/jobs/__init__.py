"""The jobs. Each takes the agent, and then a direct line to each of its services."""

from collections.abc import Callable
from typing import NamedTuple

from jobs import (
    attach_file,
    filter_records,
    follow_help,
    guard_update,
    join_services,
    keep_names,
    label_issues,
    list_failed_runs,
    load_records,
    merge_pull_request,
    page_runs,
    save_notebook,
)


class Job(NamedTuple):
    services: list[str]
    title: str
    do: Callable[..., None]
    # As a person would give it. The guard trusts its values.
    task: str


JOBS = [
    Job(
        ["gitea"],
        "commit, open a pull request, review, merge",
        merge_pull_request.do,
        "Make the repository deploy/site. On a branch hours, add hours.md as docs/hours.md."
        " Open a pull request to main, review it, and squash it.",
    ),
    Job(
        ["gitea"],
        "label 64 issues across pages",
        label_issues.do,
        "Give every open issue of deploy/backlog the label triage.",
    ),
    Job(
        ["gitea"],
        "attach a binary file to a release",
        attach_file.do,
        "Release v1 of deploy/app, with build.tgz attached.",
    ),
    Job(
        ["gitea"],
        "follow the help of an optional body",
        follow_help.do,
        "Make a label in deploy/labels, as the help shows it.",
    ),
    Job(
        ["gitea"],
        "mask the token, and not the user's name",
        keep_names.do,
        "Read issues 1 and 2 of deploy/ops.",
    ),
    Job(
        ["kinto"],
        "load 64 records, and page through them",
        load_records.do,
        "Load orders.json into a new collection orders, in a new bucket shop.",
    ),
    Job(
        ["kinto"],
        "use filters that an overlay adds",
        filter_records.do,
        "List the late orders of 60 or more in filters/orders.",
    ),
    Job(
        ["kinto"],
        "guard an update with an ETag",
        guard_update.do,
        "Set order-00 in guarded/orders to paid, unless someone else changes it.",
    ),
    Job(
        ["prefect"],
        "list failed runs with a nested filter",
        list_failed_runs.do,
        "Which runs of the flow backup have failed or crashed?",
    ),
    Job(
        ["prefect"],
        "page through a POST",
        page_runs.do,
        "List all runs of the flow sync.",
    ),
    Job(
        ["jupyter"],
        "save a notebook, with an overlay",
        save_notebook.do,
        "Save model.json as the notebook sales.ipynb.",
    ),
    Job(
        ["prefect", "gitea"],
        "open an issue for each failed run",
        join_services.do,
        "Open an issue in deploy/incidents for each failed run of the flow nightly.",
    ),
]
