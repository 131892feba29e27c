"""Health is stored by target, so a target's name must be the same in every version."""

import pytest

from agent_reach.shared.catalog.probe_targets import target_of
from agent_reach.shared.contracts.messages import CatalogEntry

WEB = {"url": "https://a.example", "auth": {"kind": "bearer", "secret": "s", "scopes": ["a"]}}
HTTP = WEB | {"url": "https://A.example/x/{id}", "headers": {"X-Key": "k", "Accept": "a/b"}}


@pytest.mark.parametrize(
    ("kind", "endpoint", "target"),
    [
        ("http", HTTP, "4744bdae533c61891ea65d3e"),
        ("mcp", WEB | {"tool": "t", "url": "https://a.example/mcp"}, "7e8be76cccc0ff41fe1ac3cb"),
        ("mcp", {"tool": "t", "command": ["srv", "-x"], "env": {"A": "b"}}, "b3e914a0b4eed9b10cdd4171"),
        ("a2a", WEB | {"tenant": "t"}, "36be27d810fe628c910702ba"),
        ("command", {"argv": ["wc", "{f}"], "cwd": "d"}, "f780bee2c16abd97074052be"),
        ("graphql", WEB | {"query": "mutation {a}"}, "fc193eed0aafe7ca496083a4"),
        ("soap", {"url": WEB["url"], "operation": "o", "binding": "b", "wsdl": "w"}, "ef4628f84c4a75282f2befe5"),
        ("sql", {"database": "postgresql://u@db/d", "secret": "s", "query": "select 1"}, "6d34e33f6f212fe157135592"),
        ("kafka", {"topic": "t"}, "4979321b806f90f62b5875f2"),
        ("knowledge", {}, None),
        ("provider", {}, None),
    ],
)
def test_a_target_keeps_its_name(kind, endpoint, target):
    capability = {"name": "a", "summary": "s", "access": "full", "endpoint": {"type": kind, **endpoint}}

    assert target_of(CatalogEntry(capability=capability, origin="/c.yaml", change="", vector=b"")) == target
