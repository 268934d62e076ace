"""Kinto in memory, with one account."""

from direct import basic

from servers.server import Server, Word


class Kinto(Server):
    probe = "/v1/"

    def prepare(self) -> list[Word]:
        kinto = self.programs / "kinto"
        backends = "--backend=memory", "--cache-backend=memory"
        self.run(kinto, "init", *backends, "--host=127.0.0.1")
        return [kinto, "start", f"--port={self.port}"]

    def sign_in(self) -> dict[str, str]:
        self.api.put("/v1/accounts/admin", {"data": {"password": self.secret}})
        self.api.authorization = basic(f"admin:{self.secret}")
        return {"KINTO_URL": self.api.url, "KINTO_AUTH": self.api.authorization}
