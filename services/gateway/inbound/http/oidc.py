"""Principals from the access tokens of an OpenID Connect provider."""

import asyncio
import contextlib
import json
import time
from typing import Any

import aiohttp
import jwt

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import Unauthenticated, Unavailable
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.settings.auth import OidcSettings

#: No HMAC: its key would be one that the provider publishes.
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
KEYS_KEPT_S = 300
#: A token with an unknown key id makes us look for new keys, but no more often than this.
REFETCH_AFTER_S = 5
DOCUMENT_BYTES = 1 * limits.MB


def principal_from(claims: dict[str, Any], settings: OidcSettings) -> Principal:
    name = claims.get(settings.name_claim)
    if not isinstance(name, str) or not name:
        raise Unauthenticated(f'The token has no "{settings.name_claim}" claim.')
    roles: Any = claims.get(settings.roles_claim)  # a claim's own name may hold dots
    if roles is None:
        roles = claims
        for part in settings.roles_claim.split("."):
            roles = roles.get(part) if isinstance(roles, dict) else None
    listed = roles.split() if isinstance(roles, str) else roles if isinstance(roles, list) else []
    # The prefix keeps a token from passing for the holder of an API key, or for the mesh itself.
    return Principal(name=f"oidc:{name}", roles=tuple(role for role in listed if isinstance(role, str)))


class Oidc:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def holder_of(self, token: str) -> Principal:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key,
                ALGORITHMS,
                issuer=self._settings.issuer,
                audience=self._settings.audience,
                leeway=30,
                options={"require": ["exp", "iss", "aud"]},
            )
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"The token was refused: {str(error).rstrip('.')}.") from error
        return principal_from(claims, self._settings)

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys or not self._fetching.locked():
            async with self._fetching:
                if time.monotonic() - self._fetched_at > (KEYS_KEPT_S if key_id in self._keys else REFETCH_AFTER_S):
                    self._fetched_at = time.monotonic()
                    # The keys that we have stay good while the provider is down.
                    with contextlib.suppress(
                        aiohttp.ClientError, TimeoutError, jwt.PyJWTError, LookupError, ValueError
                    ):
                        self._keys = await self._fetch()
        if not self._keys:
            raise Unavailable(f"The signing keys of {self._settings.issuer} cannot be fetched.")
        if key_id not in self._keys:
            raise Unauthenticated("The token was signed with a key that its issuer does not publish.")
        return self._keys[key_id]

    async def _fetch(self) -> dict[str | None, jwt.PyJWK]:
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=5),
            raise_for_status=True,
            headers={"accept-encoding": "identity"},
            auto_decompress=False,
        ) as session:

            async def get(url: str) -> Any:
                async with session.get(url) as response:
                    try:
                        await response.content.readexactly(DOCUMENT_BYTES + 1)
                    except asyncio.IncompleteReadError as whole:
                        return json.loads(whole.partial)
                raise ValueError(f"{url} answered with over {DOCUMENT_BYTES:,} bytes.")

            discovery = f"{self._settings.issuer.rstrip('/')}/.well-known/openid-configuration"
            published = await get(self._settings.jwks_url or (await get(discovery))["jwks_uri"])
        return {key.key_id: key for key in jwt.PyJWKSet.from_dict(published).keys}
