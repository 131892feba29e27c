"""Secrets: references that the operator binds to hosts and registrants, and whose values never travel back."""

import base64
import contextlib
import html
import json
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from agent_reach.shared.contracts.errors import Forbidden, InvalidInput
from agent_reach.shared.parsing.files import read_text
from agent_reach.shared.settings.secrets import Secret

REDACTED = b"[redacted]"
#: How many values of one secret or token are still redacted after it has changed.
_VALUES_KEPT = 3


class SecretUnusable(Forbidden):
    """The message never holds a value."""


class Secrets:
    def __init__(self, declared: Mapping[str, Secret]) -> None:
        self.declared = declared
        self._known: dict[object, dict[str, list[re.Pattern[bytes]]]] = {}
        # A tool may show one caller what another replica sent it, so all are known from the start.
        for name in declared:
            with contextlib.suppress(SecretUnusable):
                self._read(name)

    def reveal(self, name: str, *, url: str, registrant: str) -> str:
        """The current value, for sending to `url` on behalf of a capability that `registrant` registered."""
        if name not in self.declared or not self.declared[name].serves(url, registrant):
            parts = urlsplit(url)
            place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            raise SecretUnusable(f'No secret "{name}" is bound to {place} and to the registrant {registrant}.')
        return self._read(name)

    def for_scheme(self, scheme: str, *, url: str, registrant: str) -> str | None:
        """The name of the secret that answers an API's security scheme there."""
        fitting = (name for name, each in self.declared.items() if scheme in each.schemes)
        return next((name for name in fitting if self.declared[name].serves(url, registrant)), None)

    def remember(self, slot: object, value: str) -> None:
        """Redact `value` from now on. Later values in the same `slot` displace the oldest."""
        values = self._known.setdefault(slot, {})
        if value not in values:
            values[value] = _patterns(value)
            if len(values) > _VALUES_KEPT:
                del values[next(iter(values))]

    @property
    def has_values(self) -> bool:
        """Whether there is anything to redact."""
        return bool(self._known)

    def redact(self, data: bytes) -> bytes:
        known = [each for values in self._known.values() for each in values.items()]
        # The longest first, or a secret that is part of another would leave the rest of that one showing.
        for _, patterns in sorted(known, key=lambda each: -len(each[0])):
            for pattern in patterns:
                data = pattern.sub(REDACTED, data)
        return data

    def redact_text(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def _read(self, name: str) -> str:
        secret = self.declared[name]
        try:
            value = (read_text(secret.file) if secret.file else os.environ[secret.env or ""]).strip()
        except (InvalidInput, KeyError):
            value = ""
        if not value:
            source = "file is unreadable" if secret.file else "variable is unset"
            raise SecretUnusable(f'The secret "{name}" has no value: its {source} or empty at the gateway.')
        self.remember(name, value)
        return value


def _patterns(value: str) -> list[re.Pattern[bytes]]:
    """The value as a tool would echo it: plain, in base64 or UTF-16, or escaped for JSON, a URL or HTML."""
    encoded = base64.b64encode(value.encode()).decode().rstrip("=")
    escaped = (b"".join(map(_spellings, text)) for text in (value, encoded))
    return [*map(re.compile, escaped), re.compile(re.escape(value.encode("utf-16-le").removesuffix(b"\0")))]


def _spellings(character: str) -> bytes:
    if character.isascii() and character.isalnum():
        return character.encode()
    code = ord(character)
    forms = {character, "\\" + character, json.dumps(character)[1:-1], html.escape(character)}
    forms |= {f"\\u{code:04x}", f"&#{code};", f"&#x{code:x};", "%" + character.encode().hex("%")}
    forms |= {"+"} if character == " " else set()
    return b"(?i:" + b"|".join(re.escape(form.encode()) for form in sorted(forms, key=len, reverse=True)) + b")"
