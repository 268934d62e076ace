"""Gitea on SQLite, with one user."""

import os
import pwd

from servers.server import TOOLS, Server, Word

USER = "deploy"
SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true

[database]
DB_TYPE = sqlite3

[security]
INSTALL_LOCK = true

[cron.update_checker]
ENABLED = false
"""


class Gitea(Server):
    programs = TOOLS / "gitea/bin"
    probe = "/api/v1/version"

    def prepare(self) -> list[Word]:
        settings = self.home / "app.ini"
        settings.write_text(SETTINGS.format(port=self.port), encoding="utf-8")
        # Gitea refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user, group = nobody.pw_uid, nobody.pw_gid
            self.identity = {"user": user, "group": group, "extra_groups": []}
            for path in self.home, settings:
                os.chown(path, user, group)
        self.run(*self.gitea("migrate"))
        self.run(
            *self.gitea(f"admin user create --username {USER} --random-password"),
            f"--email={USER}@example.test",
            "--must-change-password=false",
        )
        return self.gitea("web")

    def sign_in(self) -> dict[str, str]:
        token = self.run(
            *self.gitea(f"admin user generate-access-token --username {USER} --raw"),
            "--scopes=write:repository,write:issue,write:user",
        ).strip()
        self.api.authorization = f"token {token}"
        return {"GITEA_URL": self.api.url, "GITEA_USER": USER, "GITEA_TOKEN": token}

    def gitea(self, words: str) -> list[Word]:
        places = f"--work-path={self.home}", f"--config={self.home}/app.ini"
        return [self.programs / "gitea", *places, *words.split()]
