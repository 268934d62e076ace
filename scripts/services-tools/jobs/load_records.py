"""Kinto pages with a Next-Page header, and its body says nothing of more."""

import json

import seeds
from checks import expect, expect_in
from confined import Agent
from direct import Api

ORDERS = "--bucket-id shop --collection-id orders"


def do(agent: Agent, kinto: Api) -> None:
    orders = seeds.orders(64)
    (agent.workspace / "orders.json").write_text(json.dumps(orders), encoding="utf-8")
    agent.do(f"""
        kinto/buckets/create-bucket --data.id shop
        kinto/collections/create-collection --bucket-id shop --data.id orders
        jq -c '.[]' /workspace/orders.json |
          xargs -d '\\n' -n1 kinto/records/create-record {ORDERS} --data >/dev/null
    """)
    stored = kinto.get("/v1/buckets/shop/collections/orders/records?_sort=id")["data"]
    fields = [{key: record[key] for key in orders[0]} for record in stored]
    expect("the stored records", fields, orders)

    records = f"kinto/records/get-records {ORDERS} --sort id --limit 10"
    page = agent.do(records)
    expect("one page", page.json()["data"], stored[:10])
    expect_in("the note on one page", page.stderr, "--all-pages")
    whole = agent.do(f"{records} --all-pages | jq -c .")
    expect("all pages", whole.json(), stored)
    expect("notes on all pages", whole.stderr, "")
