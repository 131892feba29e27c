"""The reference keeps up with the code."""

import inspect
import itertools
import json
import re
import sys
import typing
from urllib.parse import unquote, urlsplit

import pytest
from click.testing import CliRunner
from faststream.specification.asyncapi.v3_0_0.schema import ApplicationSchema
from openapi_spec_validator import validate
from pydantic import BaseModel

from agent_reach.cli import reach
from agent_reach.gateway.inbound.http.app import routed_app
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings import Settings
from tests.docs.pages import MANUAL, ROOT, name_of, tokens_of

INDEX = ROOT / "docs" / "README.md"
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
        and re.search(r"read_(model|body)\(", inspect.getsource(function))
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


def links_in(page):
    """The file and the anchor of each link or image that stays within the repository."""
    for token in tokens_of(page):
        for child in token.children or []:
            if (target := child.attrs.get("href") or child.attrs.get("src")) and not (url := urlsplit(target)).scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def anchors_in(page):
    """As GitHub makes them from the headings."""
    anchors = []
    for opening, heading in itertools.pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            anchors.append(re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-"))
    return {f"{each}-{n}" if (n := anchors[:at].count(each)) else each for at, each in enumerate(anchors)}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    broken = [
        f"{name_of(file)}#{anchor}".rstrip("#")
        for file, anchor in links_in(page)
        if not file.exists() or (anchor and anchor not in anchors_in(file))
    ]

    assert not broken, "\n".join(broken)


def test_the_readme_links_to_an_index_of_every_page():
    listed = {file for file, _ in links_in(INDEX)}

    assert INDEX in {file for file, _ in links_in(ROOT / "README.md")}
    assert [name_of(page) for page in MANUAL if page not in {INDEX, *listed}] == []
