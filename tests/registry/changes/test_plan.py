import pytest

from agent_reach.registry.changes.desired import listed_in
from agent_reach.registry.changes.plan import MAX_FEEDBACK, feedback_after
from agent_reach.shared.auth.access import Access
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, TooLarge
from agent_reach.shared.contracts.messages import CatalogEntry, FeedbackExample, Registration
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.settings.auth import Role
from tests.router import small_catalogs
from tests.support import unique


def test_only_a_registrant_or_an_operator_gives_feedback():
    def example(key):
        return FeedbackExample(id=key, text=key, principal="vic", at=0)

    def entry(name, registrant, learned):
        capability = small_catalogs.tool(name, name)
        return CatalogEntry(capability=capability, registrant=registrant, learned=learned, change="", vector=b"")

    def change(name, role, **fields):
        registration = Registration(id=unique("r"), caller=Principal(name=name, roles=(role,)), **fields)
        return feedback_after(registration, catalog, Access({"vendor": Role(grants=["*"], may=["register"])}))

    full = [example(str(number)) for number in range(MAX_FEEDBACK)]
    catalog = {"a": entry("a", "vic", [example("x")]), "b": entry("b", "val", []), "c": entry("c", "vic", full)}
    assert change("vic", "vendor", forget=["x"]) == {"a": []}
    assert change("root", "admin", learn={"b": example("x")}) == {"a": [], "b": [example("x")]}
    for fields in ({"learn": {"a": example("y")}}, {"learn": {"b": example("x")}}, {"forget": ["x"]}):
        with pytest.raises(Forbidden):
            change("val", "vendor", **fields)
    with pytest.raises(TooLarge):
        change("vic", "vendor", learn={"c": example("y")})


def test_a_string_enum_of_numbers_is_made_usable_or_refused():
    def registered(*values):
        parameters = {"type": "object", "properties": {"size": {"type": "string", "enum": list(values)}}}
        listed = small_catalogs.tool("a", "a").as_json() | {"parameters": parameters}
        return listed_in(Registration(id=unique("r"), caller=Principal(name="vic"), capabilities=[listed])).capabilities

    assert registered(1, 20)[0].validator.is_valid({"size": "20"})
    with pytest.raises(InvalidInput, match=r"size\.enum\.0: 1\.1 is a number.*quotes"):
        registered(1.10, 2.0)
