"""Triggers: a schedule or a Kafka topic that creates tasks."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.kafka import TopicName
from agent_reach.shared.contracts.evolution import Strict
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS, Budget, Label, Timezone

#: `${time}`, `${key}`, `${value}` or `${value.order.id}`.
PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")


def placeholders_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from placeholders_in(each)


class TaskTemplate(Strict):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    capability: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$", max_length=128)] | None = None
    arguments: dict[str, Any] | str | None = Field(default=None, description="An object, or one placeholder for one.")
    tags: list[Label] = Field(default=[], max_length=100)
    timeout_s: float | None = Field(default=None, gt=0, le=limits.MAX_TIMEOUT_S)
    budget_tokens: Budget = DEFAULT_BUDGET_TOKENS

    @model_validator(mode="after")
    def _a_record_cannot_choose(self) -> Self:
        if not (self.text or self.capability):
            raise ValueError('give "text", "capability" or both')
        if not self.capability and set(placeholders_in(self.text)) - {"time"}:
            raise ValueError('a record in "text" could choose what is called, so name the "capability" too')
        if isinstance(self.arguments, str) and not re.fullmatch(r"\$\{value(\.[^{}]+)?\}", self.arguments):
            raise ValueError('"arguments" is an object, or one placeholder such as ${value}')
        return self


class Trigger(Strict):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]
    cron: str | None = Field(default=None, description="Five fields, or six with seconds first.")
    timezone: Timezone = "UTC"
    topic: TopicName | None = None
    task: TaskTemplate
    principal: Label | None = Field(default=None, description="Whose tasks they are. Needed with authentication.")
    roles: list[str] = []
    max_age_s: float = Field(default=3600, ge=1, description="An older tick or record creates no task.")
    concurrency: int = Field(default=8, ge=1, le=1000, description="A topic's tasks under way in one replica.")

    @field_validator("cron")
    @classmethod
    def _cron_has_ticks(cls, cron: str | None) -> str | None:
        if cron is not None:
            from cronsim import CronSim, CronSimError

            try:
                next(CronSim(cron, datetime.now(UTC)))
            except (CronSimError, StopIteration) as error:
                raise ValueError(f'not a schedule like "0 9 * * MON-FRI": {str(error) or "it never ticks"}') from error
        return cron

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.cron is None) == (self.topic is None):
            raise ValueError('a trigger needs either "cron" or "topic"')
        if bool(self.roles) != (self.principal not in (None, LOCAL)):
            raise ValueError(f'"principal" and "roles" go together, but {LOCAL} has every right and takes no roles')
        known = r"time|key|value(\.[^.]+)*" if self.topic else "time"
        for name in placeholders_in([self.task.text, self.task.arguments]):
            if not re.fullmatch(known, name):
                offered = "${time}, ${key}, ${value} and ${value.FIELD}" if self.topic else "only ${time}"
                raise ValueError(f"${{{name}}} is unknown; this trigger has {offered}")
        return self
