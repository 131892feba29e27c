"""Hides passwords and other sensitive arguments before they go into a task's trace, or to a hand-off."""

import re
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.schemas import Schema

MASK = "***"
SHOWN_BYTES = 2000


_SENSITIVE = re.compile(
    r"pass(word|wd|phrase|code)|pwd|secret|token(?!s)|credential|authorization|cookie|(api|access|private).?key"
    r"|card.?(number|no)|cvv|cvc|\b(ssn|pin|otp)\b|密码|口令|密钥|身份证|卡号|验证码",
    re.IGNORECASE,
)
# Without "is" or a colon, only a word with a digit in it is a value: "password reset" has none.
_LABELLED = re.compile(
    rf"(?P<label>(?:{_SENSITIVE.pattern})号?(?:\s+is\s+|\s*[:=：是为]\s*|\s*(?=[!-~]{{0,40}}\d)))"
    r"(?:\d{3,6}(?:[ -]\d{3,6})+|[!-~]+)",
    re.IGNORECASE,
)
_LONG_NUMBER = re.compile(r"(?<![0-9A-Za-z])\d(?:[ -]?\d){14,18}(?![0-9A-Za-z])")


def masked(arguments: dict[str, Any], schema: Schema) -> tuple[dict[str, Any], list[str]]:
    """Arguments fit for a trace, and the values that were hidden. A value is sensitive by its name or its schema."""
    hidden: list[str] = []

    def mask(value: Any, described: Any, *, sensitive: bool) -> Any:
        described = described if isinstance(described, dict) else {}
        if str(reference := described.get("$ref")).startswith("#/$defs/"):
            described = schema.get("$defs", {}).get(str(reference).removeprefix("#/$defs/"))
            described = described if isinstance(described, dict) else {}
        sensitive = sensitive or described.get("format") == "password" or described.get("writeOnly") is True
        if isinstance(value, dict):
            fields = described.get("properties", {})
            return {
                name: mask(
                    each, fields.get(name), sensitive=sensitive or bool(_SENSITIVE.search(name.replace("_", " ")))
                )
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [mask(each, described.get("items"), sensitive=sensitive) for each in value[:20]]
        if sensitive:
            hidden.append(str(value))
            return MASK
        return f"{value[:200]}…" if isinstance(value, str) and len(value) > 200 else value

    shown: dict[str, Any] = mask(arguments, schema, sensitive=False)
    if len(wire.dump_json(shown)) > SHOWN_BYTES:
        shown = {name[:50]: "…" for name in list(shown)[:30]}
    return shown, hidden


def mask_in_text(text: str, hidden: list[str]) -> str:
    for value in filter(None, hidden[:100]):
        text = re.sub(re.escape(value[:200]), MASK, text, flags=re.IGNORECASE)
    return text


def mask_secrets(text: str) -> str:
    """`text` without the values that its own words call sensitive, as in "my PIN is 4711", and without card numbers."""
    text = _LABELLED.sub(lambda found: found["label"] + MASK, text)
    return _LONG_NUMBER.sub(lambda found: MASK if _passes_luhn(found[0]) else found[0], text)


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0
