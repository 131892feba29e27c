"""Parses JSON or YAML text into JSON values, within the limits on size, nesting and alias expansion.

libyaml parses, PyYAML composes, and scalars get their YAML 1.2 meaning here. ruamel.yaml does not fit: its C parser
refuses `{url: http://host}`, and its Python one is many times slower.
"""

import json
import math
import re
from typing import Any, Self

import yaml
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.wire import dump_json, nested_too_deep

_Parser = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader

# Text that opens like JSON is held to JSON's rules: YAML would read `None` or `1 // note` as a string.
_OPENS_LIKE_JSON = re.compile(r'\s*[{\[][\s{\[]{0,200}(?:"|/[/*])|\s*/[/*]')
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_JSON_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])", re.DOTALL)
_NOT_FINITE = re.compile(rf"{_STRING}|(NaN|Infinity)", re.DOTALL)
_FENCE = re.compile(r"(\s*+)```\w*[ \t]*(?=\r?\n)")
# No-break spaces where YAML needs plain ones: in indentation, after a key, before one, and at the end of a line.
_PASTED_SPACES = re.compile(
    r"""^[ \u00a0-]++ | (?<=[\w"']:)[\u00a0\u3000]++ | (?<=,)\u00a0(?=\w++:) | (?<!\s)[ \u00a0]++(?=\r?$)""",
    re.MULTILINE | re.VERBOSE,
)
# Digits with a leading zero are a code, not a quantity, so they stay text.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|0x[0-9a-fA-F]+|0o[0-7]+")
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_STANDARD_TAG + name for name in ("int", "float", "bool", "null")}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_COMMON_MISTAKES = (
    (r"^```", "remove the Markdown fence"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^ *\u3000", "a full-width space stands where a plain one is needed"),
    (r"^[ -]*[\w.]+：", 'write ": " after a key, not the full-width "："'),
)
_COLON = re.compile(r"\s*:")
_Member = tuple[tuple[str, Any], tuple[Any, Any]]  # a key and its value, each with its event
_LONGEST_NUMBER = 400
_NODE_BYTES = 16  # what a value counts for, besides its text
_TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep"


class Malformed(InvalidInput):
    """The text is not JSON or YAML that we can use."""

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


class SpeltInt(int):
    """The same for a whole number, such as `+86` or `0x1F`, that is not written in its plainest way."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text, 0)
        number.text = text
        return number


class RepeatedKeys(dict[str, Any]):
    """A mapping that gave a key more than once. The last value counts; `pairs` has them all."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def parse_document(text: str, *, verbatim: bool = False) -> Any:
    """Plain JSON values. Raises `InvalidInput` where anything would be lost, and `TooLarge` past a limit.

    `verbatim` is for text that its user did not write. The result may then hold spelt numbers and `RepeatedKeys`,
    and has `NaN` and `Infinity` as text. JSON may have comments and trailing commas, as editors allow.
    """
    if len(text) > limits.DOCUMENT_BYTES:
        raise Oversized(f"it is larger than {limits.DOCUMENT_BYTES // limits.MB} MB")
    text = unfenced(text.removeprefix("\ufeff"))
    if _OPENS_LIKE_JSON.match(text):
        return parse_json_document(text, verbatim=verbatim)
    return _from_yaml(_with_plain_spaces(text), verbatim)


def unfenced(text: str) -> str:
    """Without the Markdown fence that a text copied from a chat stands in. Each line keeps its number."""
    if (fence := _FENCE.match(text)) and (closed := text.rstrip()).endswith("\n```"):
        return fence[1] + closed[fence.end() : -3]
    return text


def scalar_of(text: str, *, verbatim: bool = False) -> Any:
    """What `text` means in YAML when it stands without quotes."""
    return _number(text, verbatim) if _NUMBER.fullmatch(text) else _CONSTANTS.get(text, text)


def spelling(value: str | float | None) -> str:
    """A scalar as text: as it was written, if it was parsed `verbatim`."""
    if isinstance(value, SpeltFloat | SpeltInt):
        return value.text
    return value if isinstance(value, str) else json.dumps(value)


def line_of(text: str, path: list[str | int]) -> int | None:
    """The line of the deepest step of `path` that exists, in a text that parses."""
    text = unfenced(text)
    text = _as_strict_json(text) if _OPENS_LIKE_JSON.match(text) else _with_plain_spaces(text)
    try:
        node = next(each for each in yaml.compose_all(_as_yaml(text), _Parser) if each.value != "")
    except (StopIteration, yaml.YAMLError):  # the text is empty, or one of the few JSON texts that are not YAML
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


def _with_plain_spaces(text: str) -> str:
    if "\u00a0" not in text and "\u3000" not in text:
        return text
    return _PASTED_SPACES.sub(lambda found: re.sub(r"\s", " ", found[0]), text)


def _as_strict_json(text: str) -> str:
    """With spaces for comments and trailing commas, which keeps every position."""
    for extra in (_JSON_COMMENT, _LAST_COMMA):
        text = extra.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)
    return text


def _as_yaml(text: str) -> str:
    """YAML lacks JSON's surrogate pairs. Masking them keeps every position."""
    return re.sub(r"\\u[dD](?=[89a-fA-F])", r"\\u5", text)


def _number(text: str, verbatim: bool) -> int | float | str:
    """What JSON cannot carry, such as 1e999 (more likely a commit id), stays text."""
    if len(text) > _LONGEST_NUMBER:
        return text
    try:
        whole = int(text, 0)
        return SpeltInt(text) if verbatim and str(whole) != text else whole
    except ValueError:
        number = SpeltFloat(text) if verbatim else float(text)
        return number if math.isfinite(number) else text


def parse_json_document(text: str, *, verbatim: bool = False) -> Any:
    """As `parse_document`, for text that cannot be YAML."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) == len(pairs):
            return result
        if verbatim:
            return RepeatedKeys(pairs)
        _from_yaml(_as_yaml(_as_strict_json(text)), verbatim)  # raises, and knows the line
        raise Malformed("a key is given twice")

    def not_finite(constant: str) -> str:
        if verbatim:
            return constant
        at = next(found.start() for found in _NOT_FINITE.finditer(text) if found[1])
        raise Malformed(f"{constant} is not a JSON value; give a number, or none", text.count("\n", 0, at) + 1)

    try:
        value = json.loads(
            text,
            object_pairs_hook=mapping,
            parse_float=lambda number: _number(number, verbatim),
            parse_constant=not_finite,
            strict=False,
        )
    except json.JSONDecodeError as error:
        if (strict := _as_strict_json(text)) != text and _as_strict_json(strict) == strict:
            return parse_json_document(strict, verbatim=verbatim)
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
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
        return _Composer(text, verbatim).only_document()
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
    """A parser often fails one line after the mistake, so that line is searched too."""
    near = "\n".join(each[:500] for each in text.split("\n", line)[max(line - 2, 0) : line])
    return next((f" ({hint})" for pattern, hint in _COMMON_MISTAKES if re.search(pattern, near, re.MULTILINE)), "")


class _Composer(Composer, BaseResolver):
    """PyYAML's composer, within our limits. A node becomes its value once complete, so no tree of nodes is held."""

    def __init__(self, text: str, verbatim: bool) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        parser = _Parser(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self._text, self._verbatim = text, verbatim
        self._depth = self._deepest = self._expanded_bytes = self._aliased_bytes = 0
        self._anchored: dict[str, tuple[Any, int, int]] = {}  # each anchor's value, levels and expanded bytes

    def only_document(self) -> Any:
        document = None
        while self.check_node():
            start, value = self.peek_event(), self.get_node()
            if document is not None and value is not None:
                raise Malformed("a second YAML document starts here; keep one to a file", _line(start))
            document = value if document is None else document
        return document

    def compose_node(self, parent: Any, index: Any) -> Any:
        """The next value. In a mapping it comes with its event, and a key as text."""
        event, is_key = self.peek_event(), parent is not None and index is None
        value = self._alias(self.get_event()) if type(event) is yaml.AliasEvent else self._value(event, is_key)
        if is_key and isinstance(value, dict | list):
            raise Malformed("a key must be text; put a value that starts with { or [ in quotes", _line(event))
        return (spelling(value) if is_key else value, event) if type(parent) is yaml.MappingNode else value

    def _rejoined(self, members: list[_Member]) -> list[_Member]:
        """In `{description: The number, as printed}`, a key with no colon is the rest of the value before it."""
        kept: list[_Member] = []
        rests: dict[int, list[str]] = {}
        for member in members:
            key_event = member[0][1]
            before: Any = kept[-1][1][1] if kept else None
            if _is_plain(before) and _is_plain(key_event) and not _COLON.match(self._text, key_event.end_mark.index):
                is_tight = self._text[key_event.start_mark.index - 1] == ","
                rests.setdefault(len(kept) - 1, [before.value]).append(("" if is_tight else " ") + key_event.value)
            else:
                kept.append(member)
        for at, parts in rests.items():
            kept[at] = kept[at][0], (",".join(parts), None)
        return kept

    def _value(self, event: Any, is_key: bool) -> Any:
        if (tag := event.tag) and tag != "!" and (not tag.startswith(_STANDARD_TAG) or "python/" in tag):
            raise Malformed(f'the tag "{tag}" is not supported; put text that starts with ! in quotes', _line(event))
        is_scalar, depth = type(event) is yaml.ScalarEvent, self._depth
        deepest_before, bytes_before = self._deepest, self._expanded_bytes
        self._depth = self._deepest = depth + (not is_scalar)
        if self._depth > limits.NESTING:
            raise Oversized(_TOO_DEEP, _line(event))
        self._expanded_bytes += _NODE_BYTES + (len(event.value) if is_scalar else 0)
        self.anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again, and PyYAML does not
        node: Any = super().compose_node(None, 0)
        if type(node) is yaml.MappingNode:
            node.value = _mapping(self._rejoined(node.value) if node.flow_style else node.value, self._verbatim)
        elif is_scalar and not is_key and (tag in _TYPED_TAGS if tag else not node.style):
            node.value = scalar_of(node.value, verbatim=self._verbatim)
        if event.anchor:
            self._anchored[event.anchor] = node.value, self._deepest - depth, self._expanded_bytes - bytes_before
        self._depth, self._deepest = depth, max(deepest_before, self._deepest)
        return node.value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchored:
            raise Malformed(f"*{event.anchor} names no complete anchor above it; put text in quotes", _line(event))
        value, levels, size = self._anchored[event.anchor]
        self._deepest = max(self._deepest, self._depth + levels)
        self._expanded_bytes += size
        self._aliased_bytes += size
        if self._aliased_bytes > limits.DOCUMENT_BYTES:
            raise Oversized(f"its aliases expand to more than {limits.DOCUMENT_BYTES // limits.MB} MB", _line(event))
        if self._deepest > limits.NESTING:
            raise Oversized(_TOO_DEEP, _line(event))
        return value


def _is_plain(event: Any) -> bool:
    return type(event) is yaml.ScalarEvent and not event.style and bool(event.value)


def _mapping(members: list[_Member], verbatim: bool) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    pairs = []
    for (key, event), (value, _) in members:
        if key == "<<" and not getattr(event, "style", None):
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise Malformed('"<<" merges only mappings', _line(event))
                merged.update(source)
        elif key in own and not verbatim:
            raise Malformed(f'the key "{key}" is given twice', _line(event))
        else:
            own[key] = value
            pairs.append((key, value))
    return merged | own if len(own) == len(pairs) else RepeatedKeys([*merged.items(), *pairs])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
