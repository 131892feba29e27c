"""A function that changes things, and whose author declared no `access`."""

import json
from typing import Annotated

import pytest
from pydantic import Field

from agent_reach import Mesh, Registry
from tests.cli.running import run
from tests.support import unique


@pytest.mark.parametrize(
    "text", ["不要取消订单AB123456", "How do I cancel order AB123456?", "Was order AB123456 cancelled?"]
)
async def test_words_do_not_run_it_and_its_name_does(embedded, caplog, text):
    registry, cancelled, name = Registry(), [], unique("shop.f")

    @registry.register(name=name, tags=[name], examples=["取消订单"])
    def cancel(order_id: Annotated[str, Field(pattern=r"^AB\d{6}$")]):
        """Cancel an order"""
        cancelled.append(order_id)
        return "cancelled"

    assert f"{name}: It declares no access" in caplog.text
    async with Mesh.connect(embedded.url) as mesh, mesh.serving(registry, drain_s=0):
        asked = await mesh.ask(text, tags=[name])
        assert asked.status in ("needs_input", "no_route") and cancelled == []

        assert (await mesh.call(name, {"order_id": "AB123456"})).status == "ok"
    assert cancelled == ["AB123456"]


async def test_apply_and_lint_warn_until_access_is_declared(embedded, tmp_path):
    name, file, env = unique("shop.f"), tmp_path / "tools.json", {"REACH_URL": embedded.url}

    async def warnings(**access):
        capability = {"name": name, "summary": "Delete a coupon", "endpoint": {"type": "provider"}, **access}
        file.write_text(json.dumps({"capabilities": [capability]}))
        applied = await run("catalog", "apply", file, env=env)
        findings = (await run("catalog", "lint", "--json", env=env)).json["findings"]
        linted = any((each["capability"], each["kind"]) == (name, "presumed_write") for each in findings)
        return applied.code, f"Warning: {name}" in applied.out, linted

    assert await warnings() == (0, True, True)
    assert await warnings(access="read") == (0, False, False)
