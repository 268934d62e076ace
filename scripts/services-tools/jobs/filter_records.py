"""Kinto filters by any field of a record, but its description declares none of them."""

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api


def do(agent: Agent, kinto: Api) -> None:
    records = seeds.collection(kinto, "filters", seeds.orders(20))
    late = (
        "records/get-records --bucket-id filters --collection-id orders"
        " --status late --min-total 60 --limit 2 --all-pages"
    )

    refused = agent.do(f"kinto-as-published/{late}", code=2)
    expect_in("the refusal without the overlay", refused.stderr, "--status")

    wanted = kinto.get(f"{records}?status=late&min_total=60")["data"]
    expect("late orders of 60 or more", len(wanted), 5)
    expect("the filtered records", agent.do(f"kinto/{late}").json(), wanted)
