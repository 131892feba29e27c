"""A capability's parameters as slots to fill: what kind of value each takes, and by which words people mean it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from agent_reach.router.arguments.labels import enum_labels, example_values
from agent_reach.router.arguments.patterns import is_distinctive
from agent_reach.router.arguments.validation import FORMAT_EXAMPLES
from agent_reach.router.language import units
from agent_reach.router.language.cues import Side
from agent_reach.router.language.vocabulary import Vocabulary
from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened, parameters_of, required_of
from agent_reach.shared.text.keywords import split_name

_MAX_PARAMETERS = 64
_MAX_DESCRIPTION_CHARS = 400

Kind = Literal[
    "enum",
    "boolean",
    "number",
    "date",  # with or without a time of day
    "time",
    "shaped",  # its values can be told from ordinary words by a pattern or a format
    "identifier",
    "query",  # what to search for
    "question",  # takes a whole request
    "material",  # a text to work on
    "text",
    "other",  # such as an object: never read from words without an LLM
]

_KINDS_BY_NAME: dict[str, Kind] = {
    **dict.fromkeys(("q", "query", "keyword", "keywords", "search", "query text", "query string"), "query"),
    **dict.fromkeys(("search query", "search term", "search terms", "search text", "search keyword"), "query"),
    **dict.fromkeys(("question", "prompt", "request", "user query"), "question"),
    **dict.fromkeys(("text", "input", "input text", "sentence"), "material"),
}
_QUERY_LANGUAGE = re.compile(r"[a-z]QL\b|(?i:\b(?:sql|cypher|xpath|regex|lucene|json|dsl)\b)")
_FORMAT_BY_NAME = {"email": "email", "url": "uri", "uri": "uri", "uuid": "uuid"}
_DATE_LAYOUT = re.compile(r"(?:yyyy|mm|dd)(?:[-/.]?(?:yyyy|mm|dd)){1,2}(?:[ t]hh:mm(?::ss)?)?", re.IGNORECASE)
_DIRECTIVES = {"hh:mm:ss": "%H:%M:%S", "hh:mm": "%H:%M", "yyyy": "%Y", "mm": "%m", "dd": "%d", "t": "T"}
_SIDES: dict[Side, re.Pattern[str]] = {
    "start": re.compile(
        r"\b(?:from|source|src|origin|start|begin|since|after|base|departure|min|minimum|gte?|check ?in|at least)\b"
        r"|开始|起始|出发|最[低小少早]"
    ),
    "end": re.compile(
        r"\b(?:to|target|destination|dest|end|until|before|quote|arrival|max|maximum|lte?|check ?out|at most)\b"
        r"|结束|截止|目[的标]|到达|最[高大多晚]"
    ),
}
# What a value stands for, by the parameter's name; or by its description, if that is in Chinese.
_ROLES = {
    "year": r"(?:^|fiscal |tax |calendar )year$|^年[份度]?$",
    "quarter": r"\bquarter$|^季度",
    "month": r"\bmonth$|^月份?$",
    "limit": r"^(?:limit|count|n|top(?: \w+)?|per page|page size|(?:max|num|number of) (?:results|items|count))$",
    "quantity": r"\b(?:quantity|qty)$|数量|件数",
    "money": r"\b(?:amount|price|cost|budget|salary|fee|total|balance)\b|金额|价格|额度|费用",
    "country": r"\b(?:country|nation)\b|国家",
    "place": r"\b(?:city|location|loc|place|town|destination|origin)\b|城市|地点|目的地|出发地",
    "period": r"\b(?:date|day|period|time|timeframe|when|deadline)\b|日期|时间|期间",
    "author": r"\b(?:author|artist|writer|creator|director)\b|作者|歌手",
    "keywords": r"\bkeywords?$",
    "person": r"\b(?:owner|assignee|user|username|created by|assigned)\b",
    "name": r"\b(?:name|title|customer|company|client|vendor|supplier)\b|名称|姓名|标题",
}
_ROLE_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
_IDENTIFIER = re.compile(r"\b(?:ids?|identifier|code|number|no|sku|key|token|sha|ref|reference)$")


@dataclass(eq=False)
class Slot:
    name: str
    schema: Schema  # of one item, if the parameter is a list
    many: bool = False
    required: bool = False
    purpose: str = ""  # the capability's name and summary

    @cached_property
    def spoken_name(self) -> str:
        return split_name(self.name).lower() or self.name

    @cached_property
    def description(self) -> str:
        return str(self.schema.get("description") or self.schema.get("title") or "")[:_MAX_DESCRIPTION_CHARS]

    @cached_property
    def chinese_name(self) -> str:
        """A Chinese description begins with what serves as the parameter's name."""
        found = re.match(r"[\u4e00-\u9fff]{1,10}(?![\u4e00-\u9fff])", self.description)
        return found[0] if found else ""

    @cached_property
    def named_by(self) -> Vocabulary:
        return Vocabulary(f"{self.spoken_name} {self.chinese_name}")

    @cached_property
    def described_by(self) -> Vocabulary:
        """Without the values that the description lists."""
        return Vocabulary(re.split(r"(?i)e\.g\.|such as|for example|例如|比如|[:：(（]", self.description)[0])

    @cached_property
    def kind(self) -> Kind:
        schema_type = self.schema.get("type", "string")
        if self.choices:
            return "enum"
        if schema_type != "string":
            kinds: dict[str, Kind] = {"boolean": "boolean", "integer": "number", "number": "number"}
            return kinds.get(str(schema_type), "other")
        if self.date_layout:
            return "date"
        if self.format == "time" or re.search(r"(?i)\bhh:mm\b", self.description):
            return "time"
        if self.format or ("pattern" in self.schema and is_distinctive(self.schema["pattern"])):
            return "shaped"
        if (kind := _KINDS_BY_NAME.get(self.spoken_name)) and not self.many:
            is_program = kind != "material" and _QUERY_LANGUAGE.search(f"{self.description} {self.purpose}")
            return "text" if is_program else kind
        return "identifier" if self.identifies else "text"

    @cached_property
    def identifies(self) -> bool:
        return bool(_IDENTIFIER.search(self.spoken_name)) or self.chinese_name.endswith(("号", "编码", "代码"))

    @cached_property
    def role(self) -> str:
        names = (self.spoken_name, self.chinese_name)
        found = [role for role, pattern in _ROLE_PATTERNS.items() if any(map(pattern.search, names))]
        if found[:2] == ["limit", "quantity"] and self.required:
            return "quantity"
        if found[:1] == ["limit"] and re.search(r"(?i)credit|spend|额度|限额", f"{self.description} {self.purpose}"):
            return "money"
        return found[0] if found else "name" if re.match(r"(?i)(?:the )?(?:\w+ )?name\b", self.description) else ""

    @cached_property
    def side(self) -> Side | None:
        names = f"{self.spoken_name} {self.chinese_name}"
        sides = [side for side, pattern in _SIDES.items() if pattern.search(names)]
        return sides[0] if len(sides) == 1 else None

    @cached_property
    def unit(self) -> str:
        if self.role in ("year", "month"):
            return ""
        return units.unit_in(self.spoken_name) or units.unit_in(self.description)

    @cached_property
    def format(self) -> str | None:
        stated = self.schema.get("format")
        return str(stated) if stated in FORMAT_EXAMPLES else _FORMAT_BY_NAME.get(self.spoken_name.split(" ")[-1])

    @cached_property
    def date_layout(self) -> str:
        """For `strftime`. Empty unless the schema says how a date is to be written."""
        if self.format in ("date", "date-time"):
            return "%Y-%m-%d" if self.format == "date" else "%Y-%m-%dT%H:%M:%S%z"
        if stated := _DATE_LAYOUT.search(self.description):
            return re.sub("|".join(_DIRECTIVES), lambda part: _DIRECTIVES[part[0]], stated[0].lower())
        is_iso = re.search(r"ISO[ -]?8601|\b\d{4}-\d\d-\d\d(?![ T]\d)", self.description)
        return "%Y-%m-%d" if is_iso and re.search(r"\b(?:date|day)\b", self.spoken_name) else ""

    @cached_property
    def choices(self) -> list[Any]:
        options = self.schema.get("oneOf") or self.schema.get("anyOf") or ()
        constants = [each["const"] for each in options if isinstance(each, dict) and "const" in each]
        return [each for each in self.schema.get("enum", constants)[:1000] if isinstance(each, str | int | float)]

    @cached_property
    def is_flag(self) -> bool:
        return self.kind == "boolean" or {"true", "false"} <= {str(each).lower() for each in self.choices}

    def is_written_like(self, text: str) -> bool:
        """False if the description shows a way of writing, such as `City, State` or `CA`, and `text` is not in it."""
        if re.search(r"""['"][A-Z][\w ]+, [A-Z][\w ]+['"]""", self.description):
            return ", " in text
        return text.isupper() or not re.search(r"(?i)abbreviat|two-letter|ISO.3166|ticker|IATA", self.description)

    @cached_property
    def labels(self) -> list[tuple[str, Any]]:
        """The words for each of its choices; or, for free text, the examples in its description."""
        if self.choices:
            return enum_labels(self.choices, self.schema, f"{self.spoken_name} {self.description}")
        return [(each, each) for each in example_values(self.description)]


@dataclass(frozen=True)
class Signature:
    """All that is known of a capability when its arguments are read."""

    slots: list[Slot]  # the required ones first
    named_by: Vocabulary
    described_by: Vocabulary  # its name too
    action: Vocabulary  # its name and summary
    takes_questions: bool  # an agent or a knowledge collection, which reads a request for itself


def signature_of(capability: Capability) -> Signature:
    takes_questions = capability.endpoint.type in ("a2a", "knowledge")
    texts = (capability.name, capability.summary, capability.description[:2000])
    return _signature(*texts, json.dumps(capability.parameters), takes_questions)


@text_cache(2 * limits.MB)
def _signature(name: str, summary: str, description: str, parameters: str, takes_questions: bool) -> Signature:
    root, purpose = json.loads(parameters), f"{split_name(name)} {summary}"
    required = set(required_of(root))
    slots = [_slot(each, schema, root, each in required, purpose) for each, schema in parameters_of(root).items()]
    slots = sorted(slots, key=lambda slot: not slot.required)[:_MAX_PARAMETERS]
    named_by, described_by, action = map(Vocabulary, (split_name(name), f"{purpose} {description}", purpose))
    return Signature(slots, named_by, described_by, action, takes_questions)


def slot_for(name: str, parent: Schema, root: Schema) -> Slot | None:
    """A field of `parent`, which is `root` or an object within it. None if it declares no such field."""
    parent = flattened(parent, root)
    if name not in parent.get("properties", {}):
        return None
    return _slot(name, flattened(parent["properties"][name], root), root, name in parent.get("required", ()))


def _slot(name: str, schema: Schema, root: Schema, required: bool, purpose: str = "") -> Slot:
    if many := schema.get("type") == "array":
        schema = {"description": schema.get("description", "")} | flattened(schema.get("items"), root)
    return Slot(name, schema, many, required, purpose)
