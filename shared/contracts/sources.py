"""A source of capabilities: an API's description, or a server that can describe itself."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from agent_reach.shared.contracts.capability import Capability, CatalogFile, Name, check_constraints
from agent_reach.shared.contracts.endpoints.base import Auth, Credential, Url
from agent_reach.shared.contracts.endpoints.command import Environment, Word
from agent_reach.shared.contracts.endpoints.installed import SourceType, installed
from agent_reach.shared.contracts.endpoints.mcp import Questions
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.evolution import Extensible, all_optional


class SourceFailed(ReachError):
    """A source gave no description."""

    code = "source_failed"
    http_status = 502


class Override(all_optional(Capability, without={"name", "endpoint", "presumed_write"})):  # type: ignore[misc]
    """Fields that replace those of an imported capability."""

    skip: bool | None = Field(default=None, description="Leave the operation out of the catalog.")

    @model_validator(mode="after")
    def _constraints_go_with_access(self) -> Self:
        check_constraints(self.access, self.constraints)
        return self


class Source(Extensible):
    type: SourceType
    namespace: Name = Field(description="What the names start with. It identifies the source.")
    document: str | None = Field(default=None, description="The description's text. Without it, it is fetched.")
    url: str | None = Field(default=None, description="Where the description, or the server that gives one, is.")
    base_url: str | None = Field(default=None, description="Where calls go, instead of where the description says.")
    auth: Credential | None = None
    command: list[Word] | None = Field(default=None, min_length=1, description="Starts an MCP server on stdio.")
    env: Environment | None = None
    cwd: Word | None = Field(default=None, description="By default, the folder of the catalog file.")
    questions: Questions = None
    overrides: dict[str, Override] | None = Field(
        default=None, description="By an operation's name within the namespace, or by a pattern with * and ?."
    )
    refresh_s: float | None = Field(
        default=None, ge=0, le=30 * 24 * 3600, description="How often it is fetched again; 0 is never."
    )

    @property
    def server(self) -> dict[str, Any]:
        """Where calls go, as fields of an endpoint."""
        process = self.model_dump(include={"command", "env", "cwd", "questions"})
        return {"url": self.base_url or self.url, "auth": self.auth, **process}


class Import(Source):
    """A source that says enough to be imported: the body of `POST /v1/imports`."""

    url: Url | None = Field(default=None, description=Source.model_fields["url"].description)
    auth: Auth | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        known = installed().importers.get(self.type)
        takes_command = known is None or known[0].takes_command  # a stored source was checked by its plug-in
        if self.command and (not takes_command or self.url or self.base_url or self.auth):
            raise ValueError('"command" is for an MCP server on stdio, which takes no "url", "base_url" or "auth"')
        if (self.env or self.cwd) and not self.command:
            raise ValueError('"env" and "cwd" go with "command"')
        if self.questions and self.type != "mcp":
            raise ValueError('"questions" is for an MCP server')
        if not (self._has_text or self.url or self.command):
            other = "command" if takes_command else "document"
            raise ValueError(f'a source needs its "url" or its "{other}"')
        return self

    @property
    def _has_text(self) -> bool:
        return self.document is not None


class ListedSource(Import):
    """A source in a catalog file, which may keep its description in another."""

    file: Path | None = Field(default=None, description="The description, relative to the catalog file.")

    @property
    def _has_text(self) -> bool:
        return self.document is not None or self.file is not None

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if self.file and self.document is not None:
            raise ValueError('give "file" or "document", not both')
        return self


class CatalogWithSources(CatalogFile):
    """An Agent-Reach catalog file."""

    editor_schema: str | None = Field(default=None, alias="$schema", description="For editors; it is not read.")
    capabilities: list[Capability] = []
    sources: list[ListedSource] = []

    @model_validator(mode="after")
    def _is_not_blank(self) -> Self:
        # An editor empties a file before it writes it, and that must not empty the catalog.
        if not self.model_fields_set & {"capabilities", "sources"}:
            raise ValueError('a catalog file needs "capabilities" or "sources"')
        return self
