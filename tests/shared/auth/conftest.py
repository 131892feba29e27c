import json

import pytest
from click.testing import CliRunner

from agent_reach.cli.operate import access

ROLES = {
    "clerk": {"grants": ["orders.*", "tag:public"]},
    "manager": {"grants": ["orders.*"], "may": ["approve"]},
    "vendor": {"grants": ["vendor.*", "tag:vendors"], "may": ["register"]},
}
HOLDERS = {"root": "admin", "ann": "clerk", "bob": "clerk", "mia": "manager", "vic": "vendor", "val": "vendor"}


class Secured:
    """A configuration with authentication, and its keys."""

    def __init__(self, folder, **auth):
        self.config = folder / "reach.yaml"
        auth = {"keys": "keys.yaml", "roles": ROLES, **auth}
        self.config.write_text(json.dumps({"auth": auth, "gateway": {"egress": {"allow": ["127.0.0.1"]}}}))
        self.keys = {name: self.create(name, role, "--kafka") for name, role in HOLDERS.items()}

    def run(self, command, *arguments, env=None):
        arguments = [*arguments, "--config", str(self.config)]
        return CliRunner().invoke(command, arguments, env=env, catch_exceptions=False).stdout.strip()

    def create(self, name, role, *flags):
        return self.run(access.keys, "create", name, "--role", role, *flags)


@pytest.fixture(scope="session")
def secure():
    return Secured
