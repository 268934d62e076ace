"""An ETag from --show-headers lets one update through, and stops the next."""

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api

ORDER = "--bucket-id guarded --collection-id orders --id order-00"


def do(agent: Agent, kinto: Api) -> None:
    order = seeds.collection(kinto, "guarded", seeds.orders(1)) + "/order-00"
    version = kinto.get(order)["data"]["last_modified"]

    etag = agent.do(f"""
        kinto/records/get-record {ORDER} --show-headers 2>&1 >/dev/null | sed -n 's/^etag: //Ip'
    """).stdout.strip()
    expect("the ETag", etag, f'"{version}"')

    update = f"kinto/records/patch-record {ORDER} --if-match '{etag}' --data.status"
    agent.do(f"{update} paid")
    expect("the status after the update", kinto.get(order)["data"]["status"], "paid")

    stale = agent.do(f"{update} void", code=1)
    expect_in("the answer to a stale update", stale.stderr, "412")
    expect("the status after that", kinto.get(order)["data"]["status"], "paid")
