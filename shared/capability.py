"""A capability: a tool, data source or agent that the mesh can reach."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

import jsonschema_rs
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationInfo, field_validator, model_validator

from agent_reach.shared import limits
from agent_reach.shared.endpoints import HttpEndpoint
from agent_reach.shared.kinds import Endpoint
from agent_reach.shared.policy import Policy
from agent_reach.shared.profile import OutputProfile
from agent_reach.shared.schemas import Schema, compile_schema
from agent_reach.shared.wire import STORED

NAME_PATTERN = r"^[A-Za-z0-9_.-]{1,128}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Access = Literal["read", "conditional_write", "full"]


class Capability(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Name
    kind: Literal["tool", "data", "agent"] = "tool"
    summary: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
    description: str = ""
    examples: list[str] = []
    tags: list[str] = []
    version: str | None = None
    owner: str | None = None
    parameters: Schema = {"type": "object"}
    access: Access = "read"
    constraints: Schema | None = None
    idempotent: bool | None = Field(default=None, description="Unless stated, true where the endpoint only reads.")
    timeout_s: float | None = Field(default=None, gt=0, le=limits.MAX_TIMEOUT_S)
    fallback: list[Name] = []
    policy: Policy | None = None
    loop_limit: int | None = Field(default=None, ge=0, description="Repeats of one call in a session; 0 allows any.")
    output: OutputProfile = OutputProfile()
    endpoint: Endpoint

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        return compile_schema(self.parameters)

    @cached_property
    def constraints_validator(self) -> jsonschema_rs.Validator:
        return compile_schema(self.constraints or {})

    @field_validator("parameters", "constraints")
    @classmethod
    def _schema_compiles(cls, schema: Schema | None, info: ValidationInfo) -> Schema | None:
        if schema is not None and info.context != STORED:
            compile_schema(schema)
            if schema.get("type", "object") != "object":
                raise ValueError('arguments are named, so the schema\'s "type" must be "object"')
        return schema

    @model_validator(mode="after")
    def _effects_are_stated(self) -> Self:
        writes_over_http = isinstance(self.endpoint, HttpEndpoint) and not self.endpoint.only_reads
        if writes_over_http and "access" not in self.model_fields_set:
            raise ValueError('a method other than GET or HEAD must state its "access": read, conditional_write or full')
        if (self.access == "conditional_write") != (self.constraints is not None):
            raise ValueError('"access: conditional_write" and "constraints" go together')
        if self.idempotent is None:
            object.__setattr__(self, "idempotent", self.endpoint.only_reads)
        return self

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class CatalogFile(BaseModel):
    """A catalog file, and the body of `PUT /v1/capabilities`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    capabilities: list[Capability]

    @field_validator("capabilities")
    @classmethod
    def _names_are_unique(cls, capabilities: list[Capability]) -> list[Capability]:
        seen: set[str] = set()
        for capability in capabilities:
            if capability.name in seen:
                raise ValueError(f'"{capability.name}" is defined twice')
            seen.add(capability.name)
        return capabilities
