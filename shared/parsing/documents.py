"""JSON or YAML text as JSON values.

YAML is read with its 1.2 meaning, from libyaml's event stream. Building the values here, without recursion, lets
us stop at the nesting limit before the C code can overflow its stack, and weigh an alias before anyone expands it.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import yaml

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.wire import dump_json, nested_too_deep

_Parser = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader

# Text that opens like JSON is held to JSON's rules: YAML would read `None` or `1 // note` as a string.
_OPENS_LIKE_JSON = re.compile(r'\s*[{\[][\s{\[]{0,200}(?:"|/[/*])|\s*//')
# Digits with a leading zero are a code, not a quantity, so they stay text.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|0x[0-9a-fA-F]+|0o[0-7]+")
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_STANDARD_TAG + name for name in ("int", "float", "bool", "null")}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_SLIPS = (
    (r"^```", "remove the Markdown fence"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"(?:^ *|:)[\u00a0\u3000]", "a no-break or full-width space stands where a plain one is needed"),
    (r"^[ -]*[\w.]+：", 'write ": " after a key, not the full-width "："'),
)
_LONGEST_NUMBER = 400
_NODE_BYTES = 16  # what a value weighs besides its text
_TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep"


class Malformed(InvalidInput):
    """The text is no JSON or YAML that we can use."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause, self.line = cause, line
        super().__init__(f"The document cannot be read{f' at line {line}' if line else ''}: {cause}.")


class Oversized(Malformed, TooLarge):
    """The text is past a limit of size or nesting."""


class SpeltFloat(float):
    """A number that remembers how it was written, for where `1.10` turns out to be a string."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class RepeatedKeys(dict[str, Any]):
    """A mapping that gave a key more than once. The last value counts; `pairs` has them all."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def parse_document(text: str) -> Any:
    """Plain JSON values. Raises `InvalidInput` where anything would be lost, and `TooLarge` past a limit."""
    return _parse(text, verbatim=False)


def parse_verbatim(text: str) -> Any:
    """As `parse_document`, for text that its user did not write: may hold `SpeltFloat` and `RepeatedKeys`."""
    return _parse(text, verbatim=True)


def spelling(value: str | float | None) -> str:
    """A scalar from `parse_verbatim` as text."""
    if isinstance(value, SpeltFloat):
        return value.text
    return value if isinstance(value, str) else json.dumps(value)


def line_of(text: str, path: list[str | int]) -> int | None:
    """The line of the deepest step of `path` that exists, in a text that parses."""
    try:
        node = next((each for each in yaml.compose_all(_as_yaml(text), _Parser) if each.value != ""), None)
    except yaml.YAMLError:  # a few JSON texts are no YAML
        return None
    if node is None:
        return None
    line: int = node.start_mark.line
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            start = node = node.value[step]
        elif isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == step]):
            start, node = found[0]
        else:
            break
        line = start.start_mark.line
    return line + 1


def _as_yaml(text: str) -> str:
    """YAML lacks JSON's surrogate pairs. Masking them keeps every position."""
    return re.sub(r"\\u[dD](?=[89a-fA-F])", r"\\u5", text)


def _parse(text: str, *, verbatim: bool) -> Any:
    if len(text) > limits.DOCUMENT_BYTES:
        raise Oversized(f"it is larger than {limits.DOCUMENT_BYTES // limits.MB} MB")
    text = text.removeprefix("\ufeff")
    return _from_json(text, verbatim) if _OPENS_LIKE_JSON.match(text) else _from_yaml(text, verbatim)


def _number(text: str, verbatim: bool) -> int | float | str:
    """What JSON cannot carry, such as 1e999 (more likely a commit id), stays text."""
    if len(text) > _LONGEST_NUMBER:
        return text
    try:
        return int(text, 0)
    except ValueError:
        number = SpeltFloat(text) if verbatim else float(text)
        return number if math.isfinite(number) else text


def _from_json(text: str, verbatim: bool) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) == len(pairs):
            return result
        if verbatim:
            return RepeatedKeys(pairs)
        _from_yaml(_as_yaml(text), verbatim)  # raises, and knows the line
        raise Malformed("a key is given twice")

    def refuse(constant: str) -> NoReturn:
        raise Malformed(f"{constant} is not a JSON value")

    try:
        value = json.loads(
            text,
            object_pairs_hook=mapping,
            parse_float=lambda number: _number(number, verbatim),
            parse_constant=refuse,
            strict=False,
        )
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        stumbled_on = text[error.pos : error.pos + 1]
        if stumbled_on in ("}", "]") and text[: error.pos].rstrip().endswith(","):
            cause = f'a comma stands before the "{stumbled_on}"'
        elif stumbled_on in ("/", "#"):
            cause = "it allows no comment, and there is one"
        raise Malformed(f"not valid JSON: {cause} at column {error.colno}", error.lineno) from error
    except ValueError as error:
        raise Oversized("a number has too many digits") from error
    except RecursionError:
        raise Oversized(_TOO_DEEP) from None
    if nested_too_deep(value):
        raise Oversized(_TOO_DEEP)
    try:
        dump_json(value)
    except InvalidInput as error:
        raise Malformed("a \\u escape holds only half of a character") from error
    return value


def _from_yaml(text: str, verbatim: bool) -> Any:
    if verbatim:
        text = _UNPRINTABLE.sub("\ufffd", text)
    elif stray := _UNPRINTABLE.search(text):
        raise Malformed(f"it holds the control character U+{ord(stray[0]):04X}", text.count("\n", 0, stray.start()) + 1)
    try:
        return _Builder(verbatim).build(yaml.parse(text, _Parser))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml's scanner reads ahead, and can reach its own limit first
            raise Oversized(_TOO_DEEP) from error
        # An unclosed quote or a key without its colon is only noticed further down.
        noticed_late = (error.context or "").startswith("while scanning a")
        mark = error.context_mark if noticed_late else error.problem_mark
        line = mark.line + 1 if mark else None
        hint = _hint(text, line) if line else ""
        raise Malformed(f"not valid YAML: {error.problem}{hint}", line) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise Malformed(f"not valid YAML: {str(error).splitlines()[0]}") from error


def _hint(text: str, line: int) -> str:
    """A parser often stumbles one line after the slip."""
    near = "\n".join(each[:500] for each in text.split("\n", line)[max(line - 2, 0) : line])
    return next((f" ({hint})" for slip, hint in _SLIPS if re.search(slip, near, re.MULTILINE)), "")


@dataclass(slots=True)
class _Collection:
    """A sequence or mapping that is still open."""

    is_mapping: bool
    anchor: str | None
    weight_before: int
    height: int = 1
    items: list[Any] = field(default_factory=list)  # a mapping's are (key, value)
    keys: set[str] = field(default_factory=set)
    key: str | None = None
    merging: bool = False
    inherited: dict[str, Any] = field(default_factory=dict)

    def close(self) -> Any:
        if not self.is_mapping:
            return self.items
        if len(self.keys) < len(self.items):
            return RepeatedKeys([*self.inherited.items(), *self.items])
        self.inherited.update(self.items)
        return self.inherited


class _Builder:
    def __init__(self, verbatim: bool) -> None:
        self.verbatim = verbatim
        self.open: list[_Collection] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, weight, height
        self.weight = 0
        self.repeated_weight = 0
        self.document: Any = None
        self.document_line = 1

    def build(self, events: Iterator[Any]) -> Any:
        for event in events:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(self.open) == limits.NESTING:
                    raise Oversized(_TOO_DEEP, _line(event))
                _check_tag(event)
                self.open.append(_Collection(kind is yaml.MappingStartEvent, event.anchor, self.weight))
                self.weight += _NODE_BYTES
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed = self.open.pop()
                value = closed.close()
                if closed.anchor:
                    self.anchors[closed.anchor] = value, self.weight - closed.weight_before, closed.height
                self._add(value, closed.height, event)
            elif kind is yaml.AliasEvent:
                self._alias(event)
            elif kind is yaml.DocumentStartEvent:
                self.document_line = _line(event)
        return self.document

    def _scalar(self, event: Any) -> None:
        value = text = event.value
        self.weight += _NODE_BYTES + len(text)
        _check_tag(event)
        is_key = self.open and self.open[-1].is_mapping and self.open[-1].key is None
        if not is_key and (event.tag in _TYPED_TAGS if event.tag else not event.style):
            if text in _WORDS:
                value = _WORDS[text]
            elif _NUMBER.fullmatch(text):
                value = _number(text, self.verbatim)
        if event.anchor:
            self.anchors[event.anchor] = value, _NODE_BYTES + len(text), 0
        self._add(value, 0, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            raise Malformed(f"*{event.anchor} names no complete anchor above it; put text in quotes", _line(event))
        value, weight, height = self.anchors[event.anchor]
        self.weight += weight
        self.repeated_weight += weight
        if self.repeated_weight > limits.DOCUMENT_BYTES:
            raise Oversized(f"its aliases expand to more than {limits.DOCUMENT_BYTES // limits.MB} MB", _line(event))
        if len(self.open) + height > limits.NESTING:
            raise Oversized(_TOO_DEEP, _line(event))
        self._add(value, height, event)

    def _add(self, value: Any, height: int, event: Any) -> None:
        if not self.open:
            if self.document is None:
                self.document = value
            elif value is not None:
                raise Malformed("a second YAML document starts here; keep one to a file", self.document_line)
            return
        parent = self.open[-1]
        if height >= parent.height:
            parent.height = height + 1
        if not parent.is_mapping:
            parent.items.append(value)
        elif parent.key is None:
            self._set_key(parent, value, event)
        elif parent.merging:
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise Malformed('"<<" merges only mappings', _line(event))
                parent.inherited.update(source)
            parent.key = None
        else:
            parent.items.append((parent.key, value))
            parent.key = None

    def _set_key(self, parent: _Collection, key: Any, event: Any) -> None:
        if isinstance(key, dict | list):
            raise Malformed("a key must be text; put a value that starts with { or [ in quotes", _line(event))
        parent.key = key = spelling(key)
        parent.merging = key == "<<" and not getattr(event, "style", None)
        if parent.merging:
            return
        if key in parent.keys and not self.verbatim:
            raise Malformed(f'the key "{key}" is given twice', _line(event))
        parent.keys.add(key)


def _check_tag(event: Any) -> None:
    tag = event.tag
    if tag and tag != "!" and (not tag.startswith(_STANDARD_TAG) or "python/" in tag):
        raise Malformed(f'the tag "{tag}" is not supported; put text that starts with ! in quotes', _line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
