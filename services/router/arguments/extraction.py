"""Arguments taken from a request's words. A value is taken only if it is there and could belong nowhere else."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent_reach.router.arguments.coercion import coerced
from agent_reach.router.arguments.mentions import UNSPACED, Mention, Mentions, apart_from, outermost
from agent_reach.router.arguments.patterns import is_distinctive, matcher
from agent_reach.router.arguments.validation import FORMAT_EXAMPLES
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened, parameters_of, required_of
from agent_reach.shared.text.keywords import CJK, split_name, terms
from agent_reach.shared.text.rewriting import STOP_WORDS

MAX_CHARS = 4000  # a longer text is a document: a value somewhere in it is not clearly meant as an argument
_INLINE_CHARS = 500  # a longer text is read in a thread
_MAX_PARAMETERS = 64
_CONTEXT_CHARS = 48

_QUERY_NAMES = {"q", "query", "question", "prompt", "request", "search query", "query text", "user query"}
_TEXT_NAMES = {"text", "input", "input text", "sentence"}
_QUERY_LANGUAGE = re.compile(r"[a-z]QL\b|(?i:\b(?:sql|cypher|xpath|regex|lucene|json|dsl)\b)")
_FORMAT_BY_NAME = {"email": "email", "url": "uri", "uri": "uri", "uuid": "uuid"}
_GENERIC_WORDS = {"id", "name", "number", "code", "type", "key", "title"}
_IDENTIFIERS = {"id", "code", "number", "no", "sku", "key"}
_STARTS = {"from", "source", "src", "origin", "start", "begin", "since", "after", "base", "departure"}
_ENDS = {"to", "target", "destination", "dest", "end", "until", "before"}

_AFTER_LABEL = re.compile(r"\s*[:=：]\s*|\s+(?:is|of|as|to|set to|named|called|titled)\s+|\s*[是为]\s*|\s*")
_ASSIGNS = re.compile(r"[:=：]\s*$")
_AFTER_START = re.compile(r"(?:\b(?:from|since|between|after|starting)|[从自由])\s*$", re.IGNORECASE)
_AFTER_END = re.compile(r"(?:\b(?:to|into|until|till|through|before)|[到至成])\s*$", re.IGNORECASE)
_NEGATED = re.compile(
    r"(?:(?:\b(?:not|no|non|never|except|excluding|without|but|instead of|other than|rather than)|n['’]t)[ -]"
    r"(?:\w+ ){0,2}|(?:不|除了|非|别|没有?|未)[要是用含看]?\s*)['\"“]?$",
    re.IGNORECASE,
)
_COLON = re.compile(rf":\s|：|(?<=[{CJK}]):")
_UNQUOTED = re.compile(r"""\A["'“]([^"'“”]+)["'”]\Z""")
_ENDS_CLAUSE = re.compile(r"\s*(?:$|[,;，；。\n]|[.?!？！](?:\s|$)|and\b|\w+\s*[:=])")
_JOINS = re.compile(r"\s*(?:,|and|or|to|[、和或，])\s*")
_WORDS_THAT_ARE_CODES = {"ALL", "TRY", "TOP", "CUP", "PEN", "MAD", "GET", "PUT", "NEW", "CAN", "ARE", "AND", "PER"}


@dataclass
class _Slot:
    """A slot to fill: a parameter, as far as it matters for finding its value."""

    name: str
    schema: Schema  # of one item, if the parameter is a list
    many: bool
    required: bool

    @cached_property
    def words(self) -> list[str]:
        return split_name(self.name).lower().split() or [self.name]

    @cached_property
    def format(self) -> str | None:
        if self.schema.get("type", "string") != "string":
            return None
        if (stated := self.schema.get("format")) in FORMAT_EXAMPLES:
            return str(stated)
        if re.search(r"(?i)yyyy-mm-dd(?![ T]?h)", str(self.schema.get("description", ""))):
            return "date"
        return _FORMAT_BY_NAME.get(self.words[-1])

    @cached_property
    def shaped(self) -> bool:
        """Whether its values can be told from ordinary words by their looks alone."""
        if "enum" in self.schema or self.format:
            return True
        return "pattern" in self.schema and is_distinctive(self.schema["pattern"])

    @property
    def numeric(self) -> bool:
        return self.schema.get("type") in ("integer", "number")

    @property
    def textual(self) -> bool:
        return not self.shaped and self.schema.get("type", "string") == "string"

    def is_text_named(self, names: set[str]) -> bool:
        """Whether it is free text under one of `names`."""
        return " ".join(self.words) in names and self.textual and not self.many


async def read_arguments(
    capability: Capability, text: str, given: dict[str, Any], *, text_is_input: bool = False
) -> dict[str, Any]:
    """`extract`, without holding up the event loop."""
    given = coerced(capability, given)
    if not text:
        return given
    if len(text) <= _INLINE_CHARS:
        return extract(capability, text, given, text_is_input=text_is_input)
    return await asyncio.to_thread(extract, capability, text, given, text_is_input=text_is_input)


def extract(capability: Capability, text: str, given: dict[str, Any], *, text_is_input: bool = False) -> dict[str, Any]:
    """`given`, with what `text` clearly adds to it. Nothing in `given` is changed.

    With `text_is_input`, the capability was not found by the text, so all of the text may be one argument.
    """
    slots = _slots(capability.parameters)
    found: dict[str, Any] = {}
    instruction = text
    if subject := next((slot for slot in slots if slot.is_text_named(_TEXT_NAMES) and slot.name not in given), None):
        # What follows the colon is material to work on, so no other argument is read from it.
        if text_is_input and subject.required:
            instruction, found[subject.name] = "", text.strip()
        elif (colon := _COLON.search(text, 0, 200)) and (rest := text[colon.end() :].strip()):
            instruction, found[subject.name] = text[: colon.start()], _UNQUOTED.sub(r"\1", rest)
    if len(instruction) <= MAX_CHARS and any(slot.name not in given for slot in slots):
        purpose = set(terms(f"{capability.name} {capability.summary}"))
        found |= _values([slot for slot in slots if slot.name not in found], Mentions(instruction), given, purpose)
    for slot in slots:
        wanted = slot.required or (not given and not found and (len(slots) == 1 or slot.name == "q"))
        if wanted and slot.is_text_named(_QUERY_NAMES) and not _is_query_language(slot, capability):
            found.setdefault(slot.name, text.strip())
            break
    # What we read wrongly must not be blamed on the caller, who is asked for it instead.
    return valid_part(capability, found) | given


def _slots(root: Schema) -> list[_Slot]:
    required = set(required_of(root))
    slots = []
    for name, schema in parameters_of(root).items():
        many = schema.get("type") == "array"
        slots.append(_Slot(name, flattened(schema.get("items"), root) if many else schema, many, name in required))
    return sorted(slots, key=lambda slot: not slot.required)[:_MAX_PARAMETERS]


def _values(slots: list[_Slot], mentions: Mentions, given: dict[str, Any], purpose: set[str]) -> dict[str, Any]:
    """Assign mentions to slots, the surest evidence first. Each goes to one parameter, and a contested one to none."""
    text = mentions.text
    options = {slot.name: _options(slot, mentions) for slot in slots if slot.name not in given}
    if spent := {str(value) for value in given.values() if isinstance(value, str | int | float)}:
        options = {name: [each for each in some if str(each.value) not in spent] for name, some in options.items()}
    open_slots = [slot for slot in slots if options.get(slot.name)]
    last_words = Counter(slot.words[-1] for slot in slots)

    def labelled(slot: _Slot) -> list[Mention]:
        return _labelled(slot, options[slot.name], mentions, short=last_words[slot.words[-1]] == 1)

    def directed(slot: _Slot) -> list[Mention]:
        return _directed(slot, options[slot.name], text) if slot.shaped else []

    def shaped(slot: _Slot) -> list[Mention]:
        if not slot.shaped or (slot.format == "date" and mentions.has_vague_date):
            return []
        if "enum" in slot.schema and not slot.required:  # "open" in "open the issue list" is no filter
            return [each for each in options[slot.name] if _stands_out(each, purpose)]
        return [] if slot.numeric and "enum" in slot.schema else options[slot.name]

    def only_one_left(slot: _Slot) -> list[Mention]:
        rivals = [each for each in slots if each.name not in given and each.name not in values and each is not slot]
        if slot.numeric and slot.required and not any(each.numeric for each in rivals):
            return apart_from(mentions.quoted, options[slot.name])
        if slot.textual and slot.required and not any(each.textual and each.required for each in rivals):
            if slot.words[-1] in _IDENTIFIERS:
                return outermost([each for each in options[slot.name] if _is_identifier(each.value)])
            if not slot.is_text_named(_QUERY_NAMES) and not any(each.textual for each in rivals):
                return [each for each in options[slot.name] if each in mentions.quoted]
        return []

    values: dict[str, Any] = {}
    for evidence in (labelled, directed, shaped, only_one_left):
        claims = {
            slot.name: [each for each in evidence(slot) if not _NEGATED.search(_before(each, text))]
            for slot in open_slots
            if slot.name not in values
        }
        claimants = Counter(each.end for claim in claims.values() for each in claim)
        taken: list[Mention] = []
        for slot in open_slots:
            claim = claims.get(slot.name, [])
            distinct = list(dict.fromkeys(each.value for each in claim))
            if not claim or any(claimants[each.end] > 1 for each in claim) or (len(distinct) > 1 and not slot.many):
                continue
            if slot.many and evidence is not shaped:  # a label marks only the first of a list
                continue
            if evidence is labelled and _has_sibling(claim[-1], options[slot.name], text, slot):
                continue
            values[slot.name] = distinct if slot.many else distinct[0]
            taken += claim
        if taken:
            options = {name: apart_from(taken, each) for name, each in options.items() if name not in values}
    return values


def _options(slot: _Slot, mentions: Mentions) -> list[Mention]:
    """The mentions that could be the slot's value."""
    if "enum" in slot.schema:
        return outermost([each for value in slot.schema["enum"][:1000] for each in _enum_mentions(value, mentions)])
    if slot.format == "date":
        return mentions.dates
    if slot.numeric:
        return [each for each in mentions.numbers if slot.schema["type"] == "number" or isinstance(each.value, int)]
    if slot.shaped:
        fits = matcher(slot.schema.get("pattern"), slot.format)
        found = outermost([each for each in mentions.phrases() if fits(each.value)])
        return [each for each in found if slot.format != "uri" or "://" in each.value]
    if slot.schema.get("type") == "boolean":
        return [each._replace(value=each.value == "true") for each in mentions.words if each.value in ("true", "false")]
    return mentions.strings if slot.textual else []


def _enum_mentions(value: Any, mentions: Mentions) -> list[Mention]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [each for each in mentions.numbers if each.value == value]
    if not isinstance(value, str) or not value.strip():
        return []
    exact = len(value) <= 2 or value in _WORDS_THAT_ARE_CODES  # "IT" and "ALL" are values only in capitals
    forms = {value, value.replace("_", " "), value.replace("-", " ")}
    found = [Mention(*place, value) for form in forms for place in mentions.places(form, exact=exact)]
    # A word such as "in" or "a" is in most sentences, whatever they ask for.
    return [each for each in found if value not in STOP_WORDS or _assigned(each, mentions)]


def _labelled(slot: _Slot, options: list[Mention], mentions: Mentions, *, short: bool) -> list[Mention]:
    """Those that follow the parameter's name, as in `limit 5`, `city: Paris` and `the ID "x7"`."""
    names = [slot.words]
    if len(slot.words) > 1 and slot.words[-1] in _GENERIC_WORDS and short:
        names.append(slot.words[-1:])
    if len(slot.words) > 1 and slot.words[-1] in ("id", "number"):
        names.append(slot.words[:-1])
    title = str(slot.schema.get("description") or slot.schema.get("title") or "")
    if len(title) <= 8 and UNSPACED.match(title):
        names.append([title])
    spellings = {joint.join(words) for words in names for joint in ("", " ", "_", "-")}
    links = [_AFTER_LABEL.match(mentions.lower, end) for each in spellings for _, end in mentions.places(each)]
    # As a name, "to" labels only with a colon: as a word it is everywhere.
    plain_word = slot.name in STOP_WORDS and not slot.shaped
    starts = {link.end() for link in links if link and (not plain_word or _ASSIGNS.search(link[0]))}
    quotes = {start + 1 for start in starts if mentions.text.startswith(tuple("\"'“‘「`$#"), start)}
    found = [each for each in options if each.start in starts or each.start in quotes]
    if not slot.textual:
        return found
    # Free text has no shape of its own, so something else has to show where it ends.
    return [
        each
        for each in found
        if each in mentions.quoted
        or (slot.words[-1] in _IDENTIFIERS and _is_identifier(each.value, digits=1))
        or (
            not slot.is_text_named(_QUERY_NAMES)
            and _assigned(each, mentions)
            and _ENDS_CLAUSE.match(mentions.text, each.end)
        )
    ]


def _directed(slot: _Slot, options: list[Mention], text: str) -> list[Mention]:
    """For pairs such as `from` and `to`: the value after "to", and the one after "from" or just before that "to"."""
    ends = [each for each in options if _AFTER_END.search(_before(each, text))]
    if _ENDS.intersection(slot.words):
        return ends
    if not _STARTS.intersection(slot.words):
        return []
    leads = {match.start() for each in ends if (match := _AFTER_END.search(text, max(each.start - 12, 0), each.start))}
    return [each for each in options if _AFTER_START.search(_before(each, text)) or {each.end, each.end + 1} & leads]


def _has_sibling(mention: Mention, options: list[Mention], text: str, slot: _Slot) -> bool:
    """Whether it is the first of several, as in "order AB1 or AB2"."""
    joined = _JOINS.match(text, mention.end)
    return joined is not None and any(
        each.start == joined.end() and (not slot.textual or _is_identifier(each.value, digits=1)) for each in options
    )


def _is_query_language(slot: _Slot, capability: Capability) -> bool:
    about = f"{slot.schema.get('description', '')} {split_name(capability.name)} {capability.summary}"
    return bool(_QUERY_LANGUAGE.search(about))


def valid_part(capability: Capability, found: dict[str, Any]) -> dict[str, Any]:
    if not found:
        return found
    try:
        wrong = {error.instance_path[0] for error in capability.validator.iter_errors(found) if error.instance_path}
    except ValueError:  # not JSON, such as a lone surrogate
        return {}
    return {name: value for name, value in found.items() if name not in wrong}


def _stands_out(mention: Mention, purpose: set[str]) -> bool:
    """Whether it is more than a word of the capability's own name or summary."""
    return isinstance(mention.value, str) and not purpose.issuperset(terms(mention.value))


def _is_identifier(word: str, digits: int = 3) -> bool:
    return " " not in word and sum(map(str.isdigit, word)) >= digits


def _assigned(mention: Mention, mentions: Mentions) -> bool:
    return bool(_ASSIGNS.search(_before(mention, mentions.text)))


def _before(mention: Mention, text: str) -> str:
    return text[max(mention.start - _CONTEXT_CHARS, 0) : mention.start]
