"""Plug-ins that are missing, broken or in conflict."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from agent_reach import plugins
from agent_reach.registry.changes.desired import imported_from
from agent_reach.shared.catalog.probe_targets import target_of
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.installed import GROUP, installed
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages import CatalogEntry
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.settings import Settings
from tests.gateway.outbound.connectors.direct import attempt, connectors_of, job_for, probe

RIG = SimpleNamespace(runtime=SimpleNamespace(ledger=Mock(), settings=Settings()))
SOUND = """
from typing import Literal
from pydantic import field_validator
from agent_reach.plugins import *

class Echo(Connector):
    def prepare(self, job):
        async def send():
            return RawResult.json(job.endpoint.word)
        return send

class Model(BaseEndpoint):
    type: Literal["NAME"]
    word: str = "hello"
    plugin = Plugin(connector=f"{__name__}:Echo", importer=Importer(source_type="NAME", load="absent:load", help=""))
"""
TRIMS_EVERY_FIELD = """
    trim = field_validator("*", mode="before")(lambda text: text.strip())
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install(package, name, code=SOUND):
        modules.append(module := package.replace("-", "_"))
        (tmp_path / f"{module}.py").write_text(code.replace("NAME", name))
        (info := tmp_path / f"{module}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{GROUP}]\n{name} = {module}:Model\n")
        monkeypatch.syspath_prepend(tmp_path)
        installed.cache_clear()

    yield install
    installed.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


def capability(kind, **endpoint):
    return {"name": "a.b", "summary": "Do it", "access": "read", "endpoint": {"type": kind, **endpoint}}


def refusal(model, value):
    with pytest.raises(InvalidInput) as refused:
        wire.validate(model, value)
    return str(refused.value)


def test_every_public_name_is_there():
    assert all(getattr(plugins, name) for name in plugins.__all__)


def test_a_misspelt_type_or_field_is_refused_with_the_choices(install):
    install("echo-one", "echo")

    assert "'htp'" in (said := refusal(Capability, capability("htp"))) and "'http', " in said and "'echo'" in said
    assert refusal(Capability, capability("echo", wrod="a")) == 'endpoint.wrod: unknown field; did you mean "word"?'
    assert refusal(Import, {"type": "opnapi", "namespace": "a", "document": ""}) == (
        "type: Input should be 'openapi', 'graphql', 'soap', 'a2a', 'mcp' or 'echo'"
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent", "No module named 'absent'"),
        ("raise SystemExit('no licence')", "no licence"),
        ("Model = 1", "is not a subclass of BaseEndpoint"),
        (SOUND.replace('Literal["NAME"]', 'Literal["other"]'), 'must declare type: Literal["bad"]'),
        (SOUND.replace('connector=f"{__name__}:Echo", ', ""), "must declare plugin"),
        (SOUND.replace('source_type="NAME"', 'source_type="openapi"'), 'has the source type "openapi"'),
        (SOUND + TRIMS_EVERY_FIELD, "discriminator"),
    ],
    ids=range(7),
)
async def test_a_broken_plugin_is_named_and_the_others_work(install, code, cause):
    install("bad-one", "bad", code)
    install("echo-one", "echo")

    said = refusal(Capability, capability("bad"))

    assert 'The plug-in "bad" of bad-one cannot be loaded' in said and cause in said
    assert (await attempt(RIG, capability("echo"))).body == b'"hello"'
    assert installed().importer_for("openapi")[1] == "http"


async def test_a_connector_or_importer_that_cannot_be_imported_is_named_when_it_is_needed(install):
    install("bad-one", "bad", SOUND.replace("{__name__}:Echo", "absent:Echo"))

    failure = await attempt(RIG, capability("bad"))

    assert not failure.sent and "bad-one cannot be loaded: ModuleNotFoundError" in failure.message
    with pytest.raises(InvalidInput, match="bad-one cannot be loaded: ModuleNotFoundError"):
        imported_from(Import(type="bad", namespace="a", document=""), "")


async def test_a_connector_without_a_probe_says_nothing_and_a_wrong_answer_fails_only_its_call(install):
    install("odd-one", "odd", SOUND.replace("RawResult.json(job.endpoint.word)", "None"))

    assert (await attempt(RIG, capability("odd"))).code == "internal_error"
    assert (failure := await probe(RIG, capability("odd"))).blame == "neither" and not failure.sent


def test_of_two_packages_with_one_type_neither_is_used_and_none_replaces_ours(install):
    for package, name in (("echo-one", "echo"), ("echo-two", "echo"), ("a-better-http", "http")):
        install(package, name)

    assert "echo-one and echo-two each add" in refusal(Capability, capability("echo"))
    assert wire.validate(Capability, capability("http", url="https://example.com")).endpoint.method == "GET"
    assert "a-better-http" in installed().problems["http"]


async def test_a_stored_entry_of_a_missing_plugin_is_kept_whole_and_names_its_package():
    job = job_for(RIG, capability("provider"))
    stored = wire.load_json(wire.dump_json(job.entry))
    stored["capability"]["endpoint"] = {"type": "ldap", "base": None, "plugin": [{"a": 1}], "provided_by": "reach-ldap"}
    source = wire.load_json(wire.dump_json(Import(type="mcp", namespace="a", command=["a"]))) | {"type": "ldap"}
    stored["imported"] = {"source": source, "fetched": True, "by": wire.load_json(wire.dump_json(job.call.caller))}

    entry = wire.decode(CatalogEntry, wire.dump_json(stored))

    assert wire.load_json(wire.dump_json(entry)) == stored and target_of(entry) is None
    async with connectors_of(RIG) as connectors:
        failure = connectors.prepare(job.with_endpoint(entry.capability.endpoint))
    assert not failure.sent and 'The type "ldap" needs the package reach-ldap' in failure.message
    assert "needs the package reach-ldap" in refusal(Capability, entry.capability.as_json())
    with pytest.raises(InvalidInput, match='The type "ldap" needs a plug-in'):
        imported_from(entry.imported.source, "")


def test_an_importer_that_raises_refuses_the_import_and_names_its_plugin(install):
    code = SOUND.replace('"absent:load"', 'f"{__name__}:load"') + "def load(source, document):\n    return {}['title']"
    install("odd-one", "odd", code)

    with pytest.raises(InvalidInput, match='The importer "odd" of odd-one raised KeyError') as refused:
        imported_from(Import(type="odd", namespace="a", document=""), "")
    assert refused.value.field == "document"


async def test_a_secret_is_redacted_from_an_error_that_describe_raises(install):
    describe = """
    async def describe(self, source, job):
        from agent_reach import InvalidInput
        raise InvalidInput("The server said: open-sesame is no key.", field="url")

class Model"""
    install("odd-one", "odd", SOUND.replace("\nclass Model", describe))

    async with connectors_of(RIG) as connectors:
        connectors.secrets.remember("key", "open-sesame")
        with pytest.raises(InvalidInput, match=r"said: \[redacted\] is no key") as refused:
            await connectors.describe(Import(type="odd", namespace="a", document=""), job_for(RIG, capability("odd")))
    assert refused.value.field == "url"
