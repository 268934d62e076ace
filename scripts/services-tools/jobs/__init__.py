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


JOBS = [
    Job(["gitea"], "commit, open a pull request, review, merge", merge_pull_request.do),
    Job(["gitea"], "label 64 issues across pages", label_issues.do),
    Job(["gitea"], "attach a binary file to a release", attach_file.do),
    Job(["gitea"], "follow the help of an optional body", follow_help.do),
    Job(["gitea"], "mask the token, and not the user's name", keep_names.do),
    Job(["kinto"], "load 64 records, and page through them", load_records.do),
    Job(["kinto"], "use filters that an overlay adds", filter_records.do),
    Job(["kinto"], "guard an update with an ETag", guard_update.do),
    Job(["prefect"], "list failed runs with a nested filter", list_failed_runs.do),
    Job(["prefect"], "page through a POST", page_runs.do),
    Job(["jupyter"], "save a notebook, with an overlay", save_notebook.do),
    Job(["prefect", "gitea"], "open an issue for each failed run", join_services.do),
]
