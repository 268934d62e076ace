"""What jobs start from, put there without ctxfs. Each job has its own."""

from direct import Api
from servers.gitea import USER


def repository(gitea: Api, name: str) -> str:
    """Makes a repository with one commit, and returns its path in the API."""
    gitea.post("/api/v1/user/repos", {"name": name, "auto_init": True})
    return f"/api/v1/repos/{USER}/{name}"


def orders(count: int) -> list[dict[str, object]]:
    return [
        {"id": f"order-{n:02}", "status": "paid" if n % 3 else "late", "total": 10 * n}
        for n in range(count)
    ]


def collection(kinto: Api, bucket: str, records: list[dict[str, object]]) -> str:
    """Makes the collection `orders` in a new bucket, and returns its records' path."""
    path = f"/v1/buckets/{bucket}/collections/orders"
    kinto.put(f"/v1/buckets/{bucket}", {})
    kinto.put(path, {})
    for record in records:
        kinto.post(f"{path}/records", {"data": record})
    return f"{path}/records"


def flow_runs(prefect: Api, flow: str, states: list[str]) -> list[str]:
    """Makes a flow with a run in each of the states, and returns the runs' names."""
    flow_id = prefect.post("/api/flows/", {"name": flow})["id"]
    names = [f"{flow}-{n:03}" for n in range(len(states))]
    for name, state in zip(names, states):
        run = {"flow_id": flow_id, "name": name, "state": {"type": state}}
        prefect.post("/api/flow_runs/", run)
    return names
