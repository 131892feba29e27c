"""What in a catalog's wording makes it hard to route to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, get_args

import numpy as np

from agent_reach.router.arguments.mentions import Mentions
from agent_reach.router.index.calibration import Scale
from agent_reach.router.index.entries import Entry
from agent_reach.router.tuning.misses import Miss
from agent_reach.shared.catalog.search_text import vectors_of
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import FeedbackExample
from agent_reach.shared.contracts.outcome import Frozen
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import parameters_of, required_of
from agent_reach.shared.text.keywords import terms
from agent_reach.shared.text.rewriting import keywords

MAX_COMPARED = 10_000  # every pair is compared
MAX_FINDINGS = 2000

_ALIKE = 0.88
_FEW_WORDS = 3
_TRIGGERS = (
    "when",
    "whenever",
    "use this",
    "use it",
    "use for",
    "useful for",
    "if the user",
    "if you",
    "用于",
    "适用",
    "时使用",
    "当用户",
)
_FORMAT_HINTS = ("e.g", "such as", "for example", "format", "like", "yyyy", "iso", "例如", "比如", "格式")
_CODED = frozenset(terms("id code number no sku key date time timestamp phone"))
_SHAPES = ("pattern", "format", "enum", "const", "examples", "example", "default")

Kind = Literal["confusable", "missed", "thin_summary", "no_format", "no_trigger"]


class Finding(Frozen):
    capability: str
    kind: Kind
    message: str
    suggestion: str


class Findings(Frozen):
    capabilities: int
    compared: int
    total: int
    findings: list[Finding]  # the most harmful kinds first


def lint(
    entries: Sequence[Entry], scale: Scale, lessons: Mapping[str, Sequence[FeedbackExample]], misses: Sequence[Miss]
) -> Findings:
    names = {entry.capability.name for entry in entries}
    misses = [each for each in misses if each.nearest in names and (not each.rival or each.rival in names)]
    missed = defaultdict(list)
    for miss in misses:
        missed[miss.nearest].append(miss.text)
    findings = list(_confusable(entries[:MAX_COMPARED], scale, misses))
    for capability in (entry.capability for entry in entries):
        corrected = [each.text for each in lessons.get(capability.name, ())]
        findings += _from_misses(capability, corrected, missed[capability.name])
        findings += _weaknesses(capability)
    findings.sort(key=lambda each: get_args(Kind).index(each.kind))
    compared = min(len(entries), MAX_COMPARED)
    return Findings(capabilities=len(entries), compared=compared, total=len(findings), findings=findings[:MAX_FINDINGS])


def _weaknesses(capability: Capability) -> Iterator[Finding]:
    name, prose = capability.name, f"{capability.summary} {capability.description[:2000]}"
    if len({term for term in keywords(prose) if len(term) > 1}) < _FEW_WORDS:
        suggestion = "Say what it does, to what, and what it returns."
        yield Finding(capability=name, kind="thin_summary", message="Its summary says little.", suggestion=suggestion)
    if not capability.examples and not _mentions(prose, _TRIGGERS):
        suggestion = 'Add "Use when ..." to the description, or a few examples worded as people ask.'
        yield Finding(capability=name, kind="no_trigger", message="Nothing says when to use it.", suggestion=suggestion)
    schemas = parameters_of(capability.parameters)
    if vague := [each for each in required_of(capability.parameters) if _lacks_format(each, schemas.get(each, {}))]:
        message = f"Nothing shows what a value of {_quoted(vague)} looks like."
        suggestion = "Give a pattern, format, enum or example, so that the value can be found in a request."
        yield Finding(capability=name, kind="no_format", message=message, suggestion=suggestion)


def _lacks_format(name: str, schema: Schema) -> bool:
    description = str(schema.get("description", ""))[:1000]
    if schema.get("type", "string") != "string" or not schema.keys().isdisjoint(_SHAPES):
        return False
    return not description or (not _CODED.isdisjoint(terms(name)) and not _mentions(description, _FORMAT_HINTS))


def _confusable(entries: Sequence[Entry], scale: Scale, misses: Sequence[Miss]) -> Iterator[Finding]:
    pairs: dict[tuple[str, ...], str] = {}
    for pair, count in Counter(
        tuple(sorted((each.nearest, each.rival))) for each in misses if each.rival
    ).most_common():
        pairs[pair] = f"{count} recent request{'s' * (count > 1)} could not choose between it and {pair[1]}."
    vectors = vectors_of([entry.packed for entry in entries])
    for row, entry in enumerate(entries):
        cosines = scale(np.vecdot(vectors, vectors[row]))
        cosines[row] = -1
        twin = entries[int(cosines.argmax())]
        # To a model that cannot read them, all Chinese cards look alike; so the words must be alike too.
        ours, theirs = set(entry.terms), set(twin.terms)
        if cosines.max() >= _ALIKE and len(ours & theirs) >= 0.4 * len(ours | theirs):
            pair = tuple(sorted((entry.capability.name, twin.capability.name)))
            pairs.setdefault(pair, f"It reads nearly the same as {pair[1]}.")
    suggestion = "Say what sets each apart, give each its own examples or tags, or remove one."
    for pair, message in pairs.items():
        yield Finding(capability=pair[0], kind="confusable", message=message, suggestion=suggestion)


def _from_misses(capability: Capability, corrected: Sequence[str], unplaced: Sequence[str]) -> Iterator[Finding]:
    """Feedback says which requests were meant for it. Of the others we know only that it came nearest."""
    if not (texts := corrected or unplaced):
        return
    known = set(terms(f"{capability.name} {capability.summary} {capability.description[:2000]}"))
    words = Counter(
        word
        for text in texts
        for word in dict.fromkeys(each.value.lower() for each in Mentions(text).strings)
        if word.isalpha() and len(word) <= 20 and not known.issuperset(keywords(word))
    )
    wording = f"Its description lacks {_quoted([word for word, _ in words.most_common(5)])}. " if words else ""
    count = f"{len(texts)} request{'s' * (len(texts) > 1)}"
    if corrected:
        message, advice = f"Feedback had to send it {count}.", "Add examples such as"
    else:
        message, advice = f"It came nearest to {count} left unclear.", "If they were meant for it, add examples such as"
    suggestion = f"{wording}{advice} {_quoted(texts[:3])}."
    yield Finding(capability=capability.name, kind="missed", message=message, suggestion=suggestion)


def _mentions(text: str, phrases: Sequence[str]) -> bool:
    mentions = Mentions(text)
    return any(any(mentions.places(phrase)) for phrase in phrases)


def _quoted(texts: Sequence[str]) -> str:
    return ", ".join(f'"{each[:100]}"' for each in texts[:10])
