"""Prefect's API alone, on SQLite."""

from direct import basic

from servers.server import Server, Word


class Prefect(Server):
    probe = "/api/health"

    def prepare(self) -> list[Word]:
        self.environment |= {
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_API_AUTH_STRING": f"admin:{self.secret}",
        }
        address = "--host=127.0.0.1", f"--port={self.port}"
        prefect = self.programs / "prefect"
        return [prefect, "server", "start", *address, "--no-ui", "--no-services"]

    def sign_in(self) -> dict[str, str]:
        self.api.authorization = basic(f"admin:{self.secret}")
        return {"PREFECT_URL": self.api.url, "PREFECT_AUTH": self.api.authorization}
