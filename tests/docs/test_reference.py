"""The reference keeps up with the code."""

import inspect
import json
import re
import sys
import typing

import pytest
from click.testing import CliRunner
from faststream.specification.asyncapi.v3_0_0.schema import ApplicationSchema
from openapi_spec_validator import validate
from pydantic import BaseModel

import agent_reach
from agent_reach.cli import reach
from agent_reach.gateway.inbound.http.app import routed_app
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings import Settings
from tests.docs.pages import MANUAL, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def stored(kind):
    return json.loads((ROOT / "docs" / "spec" / f"{kind}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("kind", ["openapi", "asyncapi"])
def test_the_stored_description_is_what_the_code_gives(kind):
    printed = CliRunner().invoke(reach, ["spec", kind], env={"REACH_PREFIX": None}, catch_exceptions=False).stdout

    assert json.loads(printed) == stored(kind), "run `make spec`"


def test_the_openapi_description_is_valid_and_has_every_body():
    validate(described := stored("openapi"))
    operations = {each["operationId"]: each for path in described["paths"].values() for each in path.values()}
    routed_app()  # imports them
    modules = [module for name, module in sys.modules.items() if ".http.routes." in name]
    reading = [
        name
        for module in modules
        for name, function in vars(module).items()
        if name in operations
        and inspect.isfunction(function)
        and re.search(r"JsonBody|read_body\(", f"{inspect.signature(function)} {inspect.getsource(function)}")
    ]

    assert len(reading) > 10 and [name for name in reading if "requestBody" not in operations[name]] == []


def test_the_asyncapi_description_is_valid_and_has_every_topic():
    ApplicationSchema.model_validate(described := stored("asyncapi"))

    assert {topic.name for topic in Topics("reach.").fixed} <= {
        each["address"] for each in described["channels"].values()
    }


def settings_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from settings_in(field.annotation)
    for argument in typing.get_args(annotation):
        yield from settings_in(argument)


def test_every_setting_is_in_the_manual():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)

    assert [name for name in settings_in(Settings) if not re.search(rf"\b{name}\b", text)] == []


def test_every_command_is_in_the_reference():
    text = (ROOT / "docs" / "reference" / "cli.md").read_text(encoding="utf-8")

    assert [name for name in reach.commands if f"reach {name}" not in text] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("python.md", agent_reach.__all__),
        ("protocol.md", [*agent_reach.Status, *agent_reach.Code]),
        ("protocol.md", {*Task.model_fields, *agent_reach.Outcome.model_fields} - {"v"}),
        ("protocol.md", [topic.name.removeprefix("reach.") for topic in Topics("reach.").fixed]),
    ],
    ids=["public names", "statuses and codes", "fields", "topics"],
)
def test_the_reference_lists_every_name(page, names):
    text = (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8")

    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
