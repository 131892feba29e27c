"""API keys. One key serves as a bearer token over HTTP and as an Ed25519 signing key on Kafka.

The mesh stores only what cannot be turned back into the key: its hash and, for Kafka, its public half.
"""

import hashlib
import re
import secrets
import time
from pathlib import Path
from typing import Annotated

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import StringConstraints, field_validator

from agent_reach.shared.contracts.errors import InvalidInput, Unauthenticated
from agent_reach.shared.contracts.evolution import Strict
from agent_reach.shared.contracts.principal import LOCAL, Principal
from agent_reach.shared.parsing.files import load_file

PRINCIPAL_PATTERN = "[a-z0-9][a-z0-9-]{0,63}"  # it becomes part of a topic's name
#: How far a signature's time may be from its record's. It bounds replay to where the ledger still knows the task.
SIGNATURE_SKEW_S = 300

_KEY = re.compile(rf"reach_({PRINCIPAL_PATTERN})_[0-9a-f]{{64}}")
_Hex = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class StoredKey(Strict):
    principal: Annotated[str, StringConstraints(pattern=f"^{PRINCIPAL_PATTERN}$")]
    roles: list[str]
    sha256: _Hex
    public_key: _Hex | None = None
    created: str = ""

    @field_validator("principal")
    @classmethod
    def _is_not_reserved(cls, principal: str) -> str:
        if principal == LOCAL:
            raise ValueError(f'"{LOCAL}" is the name of the mesh itself')
        return principal

    @property
    def id(self) -> str:
        return self.sha256[:12]

    @property
    def holder(self) -> Principal:
        return Principal(name=self.principal, roles=tuple(self.roles))


class KeyFile(Strict):
    keys: list[StoredKey] = []


class ApiKey:
    def __init__(self, secret: str) -> None:
        if not (found := _KEY.fullmatch(secret.strip())):
            raise InvalidInput("This is not an API key; `reach keys create` makes one.", field="api_key")
        self.secret, self.principal = found[0], found[1]
        self.sha256 = _digest(self.secret)
        self._private = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(f"sign:{self.secret}".encode()).digest())

    @classmethod
    def generate(cls, principal: str) -> "ApiKey":
        if not re.fullmatch(PRINCIPAL_PATTERN, principal):
            raise InvalidInput("A principal's name is up to 64 of a-z, 0-9 and -.", field="principal")
        return cls(f"reach_{principal}_{secrets.token_hex(32)}")

    @property
    def public_key(self) -> str:
        return self._private.public_key().public_bytes_raw().hex()

    def sign(self, topic: str, body: bytes) -> bytes:
        """`body` as a compact JWS that is good for one topic, for a short time."""
        header = {"kid": self.sha256[:12], "topic": topic, "iat": int(time.time()), "typ": None}
        return jwt.PyJWS().encode(body, self._private, "EdDSA", header).encode()


class Keyring:
    """The key file as it stood at the last `reload`."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stamp: tuple[int, int, int] | None = None
        self.keys: dict[str, StoredKey] = {}

    @property
    def signers(self) -> list[str]:
        """The principals that can sign Kafka records, each of which has reply topics of its own."""
        return sorted({key.principal for key in self.keys.values() if key.public_key})

    def reload(self) -> None:
        """Raises `InvalidInput`, and keeps the keys that it had, if the file has become unreadable."""
        if self._path is None:
            return
        try:
            status = self._path.stat()
        except OSError as error:
            message = f"The key file {self._path} cannot be read ({error.strerror}); `reach keys create` makes one."
            raise InvalidInput(message) from error
        if (stamp := (status.st_mtime_ns, status.st_size, status.st_ino)) != self._stamp:
            self.keys = {key.id: key for key in load_file(self._path, KeyFile).keys}
            self._stamp = stamp

    def holder_of(self, secret: str) -> Principal:
        digest = _digest(secret)
        key = self.keys.get(digest[:12])
        if key is None or not secrets.compare_digest(key.sha256, digest):
            raise Unauthenticated("The API key is unknown or has been revoked.")
        return key.holder

    def verify(self, signed: bytes, *, topic: str, at: float) -> tuple[Principal, bytes]:
        """The signer and the body of a record that was appended to `topic` at the time `at`."""
        try:
            header = jwt.PyJWS().get_unverified_header(signed)
            key = self.keys.get(header.get("kid", ""))
            if key is None or key.public_key is None:
                raise Unauthenticated("The record's key is unknown, revoked, or was not created with --kafka.")
            public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.public_key))
            body: bytes = jwt.PyJWS().decode(signed, public, ["EdDSA"])
        except jwt.PyJWTError as error:
            raise Unauthenticated("This mesh takes only records that are signed with an API key.") from error
        signed_at = header.get("iat")
        is_timely = isinstance(signed_at, int) and abs(signed_at - int(at)) <= SIGNATURE_SKEW_S
        if header.get("topic") != topic or not is_timely:
            raise Unauthenticated("The record was signed for another topic or time.")
        return key.holder, body


def _digest(secret: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
