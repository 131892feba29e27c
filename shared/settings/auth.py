"""Who may use the mesh, and for what."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

#: `register`: add capabilities. `approve`: pass other principals' calls. `operate`: see and manage everything.
Right = Literal["register", "approve", "operate"]


class Role(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    grants: list[str] = Field(default=[], description='Capability names, in which * matches anything, or "tag:NAME".')
    may: list[Right] = []


class OidcSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    issuer: str
    audience: str
    jwks_url: str | None = Field(default=None, description="Unless stated, found through the issuer's discovery page.")
    name_claim: str = "sub"
    roles_claim: str = Field(default="roles", description="A dotted path reaches into nested claims.")


class AuthSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    keys: Path | None = Field(default=None, description="The file that `reach keys` writes.")
    oidc: OidcSettings | None = None
    roles: dict[str, Role] = {}

    @property
    def enabled(self) -> bool:
        return self.keys is not None or self.oidc is not None
