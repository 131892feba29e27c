"""Tells which values in an MCP client's configuration may be secrets. In doubt, one is."""

import re
from urllib.parse import urlsplit

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|passphrase|pwd|credential|auth|cookie|bearer|(?<![a-z])(pass|pat|pin|sig|dsn)(?![a-z])",
    re.IGNORECASE,
)
_ASSIGNED_NAME = re.compile(r"(?<![\w-])([\w-]++)[\"']?\s*+[=:](?!//)")
_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_PLAIN_SETTING = re.compile(r"-?\d{1,5}|[A-Za-z][a-z]{0,11}|[A-Z]{1,8}|[a-z]{2}[_-][A-Z]{2}(\.[\w-]+)?|[A-Z][a-z]+/\w+")
_PATH = re.compile(r"[/~]|\.\.?(/|$)|[A-Za-z]:[\\/]")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def looks_random(text: str) -> bool:
    """Whether it holds a long run that mixes letters with digits or keeps changing case, as tokens do."""
    return any(
        len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", run)) >= 3 or len(re.findall("[a-z][A-Z]", run)) >= 4
        for run in _RUN.findall(text)
    )


def word_holds_secret(word: str) -> bool:
    has_user = "://" in word and "@" in word.partition("://")[2]
    return has_user or looks_random(word) or any(map(names_a_secret, _ASSIGNED_NAME.findall(word)))


def variable_holds_secret(name: str, value: str) -> bool:
    """Plain settings must stay plain: a secret whose value is `true` would be redacted from every result."""
    if value.lower() in ("", "true", "false", "0", "1"):
        return False
    if _PATH.match(value) and re.search("(file|path|dir|credentials)$", name, re.IGNORECASE):
        return False
    if names_a_secret(name) or word_holds_secret(value):
        return True
    is_plain_url = _URL.match(value) and not urlsplit(value).query
    return not (is_plain_url or _PATH.match(value) or _PLAIN_SETTING.fullmatch(value))
