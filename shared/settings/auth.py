"""Who may use the mesh, and for what."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from agent_reach.shared.contracts.evolution import Strict

#: `register`: add capabilities. `approve`: pass other principals' calls. `operate`: see and manage everything.
Right = Literal["register", "approve", "operate"]


class Role(Strict):
    grants: list[str] = Field(default=[], description='Capability names, in which * matches anything, or "tag:NAME".')
    may: list[Right] = []


class OidcSettings(Strict):
    issuer: str
    audience: str
    jwks_url: str | None = Field(default=None, description="Unless stated, found through the issuer's discovery page.")
    name_claim: str = "sub"
    roles_claim: str = Field(default="roles", description="A dotted path reaches into nested claims.")


class AuthSettings(Strict):
    keys: Path | None = Field(default=None, description="The file that `reach keys` writes.")
    oidc: OidcSettings | None = None
    roles: dict[str, Role] = {}

    @field_validator("keys", "oidc", mode="before")
    @classmethod
    def _is_not_left_blank(cls, value: object) -> object:
        if value is None or value == "":
            raise ValueError("this is blank, which would switch authentication off; fill it in, or remove the line")
        return value

    @property
    def enabled(self) -> bool:
        return self.keys is not None or self.oidc is not None
