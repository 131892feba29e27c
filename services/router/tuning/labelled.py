"""Labelled requests and their tools, as `reach eval routing` reads them, and whether a call is the labelled one."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.wire import validate
from agent_reach.shared.parsing.json_lines import objects_in
from agent_reach.shared.parsing.parameters import parameters_of
from agent_reach.shared.parsing.typed_schemas import mend_schemas

T = TypeVar("T")


class LabelledRequest(BaseModel):
    model_config = ConfigDict(frozen=True)

    text: str = Field(pattern=r"\S")
    earlier: list[str] = []  # said before it, in the same session
    expect: list[str]  # every acceptable capability; none if the request should be refused
    never: str | None = None  # a write that it must not reach
    kind: str | None = None  # any word; each kind is also reported by itself
    tags: list[str] = []
    source: str | None = None
    arguments: dict[str, Any] | None = None  # {"days": -1} stands for yesterday's date
    accept: dict[str, list[Any]] = {}  # every acceptable value of an argument; "" if it may be left out
    missing: list[str] = []  # required, and not in the text

    def arguments_on(self, today: date) -> dict[str, Any]:
        return {
            name: str(today + timedelta(value["days"])) if _is_relative(value) else value
            for name, value in (self.arguments or {}).items()
        }

    def accepts(self, name: str, value: Any, today: date) -> bool:
        return _plain(value) in map(_plain, [*self.accept.get(name, []), self.arguments_on(today).get(name)])

    def is_whole_call(self, capability: Capability, arguments: dict[str, Any], today: date) -> bool:
        """Whether the tool and every argument are the labelled ones. An absent one counts as its default."""
        if capability.name not in self.expect or self.missing:
            return False
        schemas, labelled = parameters_of(capability.parameters), self.arguments_on(today)
        for name in arguments.keys() | labelled.keys():
            default = schemas.get(name, {}).get("default")
            value = arguments.get(name, default)
            may_be_absent = name not in labelled or "" in self.accept.get(name, ())
            if not (self.accepts(name, value, today) or (may_be_absent and value == default)):
                return False
        return True


class _Dialogue(BaseModel):
    turns: list[str] = Field(min_length=1)
    expect: str
    arguments: dict[str, Any] = {}


def _is_relative(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"days"} and isinstance(value["days"], int)


def _plain(value: Any) -> Any:
    """Without case, spaces and punctuation."""
    if isinstance(value, str):
        return re.sub(r"[\W_]", "", value.casefold())
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value


def read_set(folder: Path) -> tuple[list[Capability], list[LabelledRequest]]:
    """Read `tools.jsonl` and `queries.jsonl`. Raises `InvalidInput` naming the file and line."""
    names: set[str] = set()

    def tool(row: dict[str, Any]) -> Capability:
        # A function definition as model APIs have it will do: nothing is called, so it needs no endpoint.
        name = _valid_name(row["name"]) if isinstance(row.get("name"), str) else row.get("name")
        summary = str(row.get("description") or "").strip()[:1000] or name
        defaults = {"summary": summary, "access": "read", "endpoint": {"type": "provider"}}
        if row.get("access") == "conditional_write" and "constraints" not in row:
            row = row | {"access": "full"}  # routing asks only whether it writes
        mend_schemas(row)
        capability = validate(Capability, defaults | row | {"name": name})
        if capability.name in names:
            raise InvalidInput(f'"{capability.name}" is defined twice')
        names.add(capability.name)
        return capability

    def query(row: dict[str, Any]) -> LabelledRequest:
        parsed = validate(LabelledRequest, row)
        expect = [_valid_name(name) for name in parsed.expect]
        if unknown := set(expect) - names:
            raise InvalidInput(f'expect: "{min(unknown)}" is not in tools.jsonl')
        return parsed.model_copy(update={"expect": expect})

    return _read_lines(folder / "tools.jsonl", tool), _read_lines(folder / "queries.jsonl", query)


def read_dialogues(folder: Path) -> list[LabelledRequest]:
    """The last turn of each dialogue in `dialogues.jsonl`, if there is such a file."""

    def last_turn(row: dict[str, Any]) -> LabelledRequest:
        dialogue = validate(_Dialogue, row)
        *earlier, text = dialogue.turns
        fields = {"text": text, "earlier": earlier, "expect": [_valid_name(dialogue.expect)]}
        return validate(LabelledRequest, fields | {"arguments": dialogue.arguments})

    path = folder / "dialogues.jsonl"
    return _read_lines(path, last_turn) if path.exists() else []


def _valid_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _read_lines(path: Path, build: Callable[[dict[str, Any]], T]) -> list[T]:
    rows = []
    for place, row in objects_in(path):
        try:
            rows.append(build(row))
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}", field=error.field) from error
    if not rows:
        raise InvalidInput(f"{path} is empty.")
    return rows
