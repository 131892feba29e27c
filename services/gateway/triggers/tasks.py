"""The task that a tick or a record leads to."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from prometheus_client import Counter

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings.triggers import PLACEHOLDER, Trigger

EVENTS = Counter("reach_trigger_events_total", "Ticks and records that this replica met", ["trigger", "result"])


def task_for(trigger: Trigger, place: str, at: float, **record: Any) -> Task:
    """Raises `InvalidInput` if the record lacks what the template names."""
    facts = {"time": datetime.fromtimestamp(at, ZoneInfo(trigger.timezone)).isoformat(timespec="seconds"), **record}
    template = trigger.task
    filled = {
        "task_id": f"trigger:{trigger.name}:{place}",
        "source": f"trigger:{trigger.name}",
        "timezone": trigger.timezone if "timezone" in trigger.model_fields_set else None,
        "text": template.text and _in_text(template.text, facts),
        "arguments": _filled(template.arguments, facts),
    }
    task = wire.validate(Task, template.model_dump() | filled)
    if len(wire.dump_json(task)) > limits.TASK_BYTES:
        raise TooLarge(f"The task would be over the limit of {limits.TASK_BYTES // limits.MB} MB.")
    return task


def _filled(template: Any, facts: Mapping[str, Any]) -> Any:
    """Only the template is read for placeholders, so what a record holds adds no field and is never expanded."""
    if isinstance(template, dict):
        return {name: _filled(each, facts) for name, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, facts) for each in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    return _fact(whole[1], facts) if whole else _in_text(template, facts)


def _in_text(template: str, facts: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda found: wire.written(_fact(found[1], facts)), template)


def _fact(path: str, facts: Mapping[str, Any]) -> Any:
    value: Any = facts
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, Mapping) and step in value:
            value = value[step]
        else:
            raise InvalidInput(f"The record has nothing for ${{{path}}}.")
    return value
