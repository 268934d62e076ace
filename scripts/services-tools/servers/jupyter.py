"""Jupyter Server, on an empty folder."""

from servers.server import Server, Word


class Jupyter(Server):
    probe = "/api"

    def prepare(self) -> list[Word]:
        self.environment["JUPYTER_TOKEN"] = self.secret
        notebooks = self.home / "notebooks"
        notebooks.mkdir()
        return [
            self.programs / "jupyter-server",
            "--ip=127.0.0.1",
            f"--port={self.port}",
            "--port-retries=0",
            "--allow-root",
            f"--ServerApp.root_dir={notebooks}",
        ]

    def sign_in(self) -> dict[str, str]:
        self.api.authorization = f"token {self.secret}"
        return {"JUPYTER_URL": self.api.url, "JUPYTER_TOKEN": self.secret}
