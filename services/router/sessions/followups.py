"""Reading a reply to a task that asked for input. A reply that might be a new request is not taken for an answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent_reach.router.arguments.extraction import extract, valid_part
from agent_reach.router.arguments.mentions import Mentions
from agent_reach.router.arguments.validation import check
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import parameters_of
from agent_reach.shared.text.keywords import terms
from agent_reach.shared.text.rewriting import is_stop, keywords, rewrite

MAX_CHARS = 300  # of a reply

_LEAD_IN = re.compile(
    r"(?:(?:oh|sorry|ok|yes),? )?(?:it is|it['’]s|that is|that['’]s|i mean) |就?是(?!不是|否|的)", re.I
)
_DECLINES = re.compile(
    r"\b(?:no|not|nope|none|neither|never|nevermind|nothing|forget|unknown|dunno|wait)\b|n['’]t|不[是要用知对行]|别|算了|没",
    re.I,
)
_CHATTER = re.compile(r"thanks?(?: you)?|hi|hello|hey|bye|cancel|stop|skip|why|谢谢|[你您]好|再见|取消", re.I)
_AGREES = re.compile(r"(?:(?:yes|yep|ok|okay|sure|confirm|go ahead|do it|是的?|对|好的?|确[认定]|可以),? ?)+", re.I)
_ORDINAL = re.compile(
    r"(?:(?:use|take|pick) )?(?:the |number |option |#)?(first|second|third|fourth|fifth|[1-5])(?:st|nd|rd|th)?"
    r"(?: one)?|[选用]?第([一二三四五1-5])个?",
    re.I,
)
_PLACES = {
    word: place
    for row in ("first second third fourth fifth", "1 2 3 4 5", "一 二 三 四 五")
    for place, word in enumerate(row.split())
}
_POINTING = frozenset(terms("use take pick call try one mean meant tool yes ok sorry oh 用 选 那 这 就"))


@dataclass(frozen=True)
class Answer:
    arguments: dict[str, Any]  # with those that were known
    sure: bool  # the reply can be nothing else


def answer_in(text: str, capability: Capability, known: dict[str, Any], given: dict[str, Any]) -> Answer | None:
    """What `text` and `given` add to a call that lacks arguments, if anything."""
    held = valid_part(capability, known)
    refusal = check(capability, held)
    wanted = [each.name for each in refusal.missing] if refusal else []
    wanted += [name for name in known if name not in held and name not in wanted]
    if any(name.partition(".")[0] in given for name in wanted):
        return Answer(held | given, sure=True)
    if not wanted or len(text) > MAX_CHARS:
        return None
    if any(
        held.get(name, value) != value
        for name, value in extract(capability, text, {}, by_name=False).items()
        if value != text.strip()
    ):
        return None  # it has its own value for something that was settled

    schemas, reply = parameters_of(capability.parameters), rewrite(text)
    arguments = extract(capability, text, held | given, by_name=False)
    added = {name: value for name, value in arguments.items() if name not in held}
    if not added.keys().isdisjoint(wanted):
        about = " ".join(
            f"{name} {value} {schemas.get(name, {}).get('description', '')}" for name, value in added.items()
        )
        # A parameter for free text takes the whole of any reply, which proves nothing.
        free = any(value == text.strip() and not _has_shape(schemas.get(name, {})) for name, value in added.items())
        if free and (_DECLINES.match(reply) or _CHATTER.fullmatch(reply.rstrip(".!。"))):
            return None
        return Answer(arguments, sure=not free and _says_only(reply, about))
    if len(wanted) > 1 or wanted[0] not in schemas or _DECLINES.search(reply) or reply.endswith("?"):
        return None
    return _bare_value(reply, wanted[0], schemas[wanted[0]], capability, arguments)


def _bare_value(reply: str, name: str, schema: Schema, capability: Capability, held: dict[str, Any]) -> Answer | None:
    """A reply such as `Paris`, `it is Paris` or `the city is New York`, when one argument was asked for."""
    labelled = re.match(r"(?i:the |my )?(.{1,40}?)(?: is |是)", reply)
    if labelled and not (keywords(labelled[1]) and _says_only(labelled[1], f"{name} {schema.get('description', '')}")):
        labelled = None
    lead_in = labelled or _LEAD_IN.match(reply)
    value = reply[lead_in.end() if lead_in else 0 :].strip(" .!。")
    words = terms(value)
    if schema.get("type", "string") != "string" or not words or len(value.split()) > 4 or len(words) > 23:
        return None
    if any(map(is_stop, words)) or _CHATTER.fullmatch(value) or _AGREES.fullmatch(value):
        return None
    if not lead_in and not valid_part(capability, {name: value}):
        return None
    return Answer(held | {name: value}, sure=bool(lead_in))


def pick_in(text: str, candidates: Sequence[Capability | None], proposed: Capability | None) -> Capability | None:
    """The candidate that `text` picks: by name, by place, by agreeing to `proposed` or, if it reads, by its words."""
    reply = rewrite(text).rstrip(".!。")
    if len(reply) > MAX_CHARS or _DECLINES.search(reply) or reply.endswith("?"):
        return None
    if _AGREES.fullmatch(reply):
        return proposed
    if ordinal := _ORDINAL.fullmatch(reply):
        place = _PLACES[(ordinal[1] or ordinal[2]).lower()]
        return candidates[place] if place < len(candidates) else None
    offered, mentions = [each for each in candidates if each], Mentions(reply)
    meant = [each for each in offered if any(mentions.places(each.name)) and _says_only(reply, each.name)]
    if not meant and set(keywords(reply)) - _POINTING:
        meant = [each for each in offered if _says_only(reply, f"{each.name} {each.summary}")]
        return meant[0] if len(meant) == 1 and meant[0].access == "read" else None
    return max(meant, key=lambda each: len(each.name), default=None)  # "orders.get" is within "orders.get.v2"


def _says_only(reply: str, about: str) -> bool:
    known = {*terms(about), *_POINTING}
    # Pairs of CJK characters are left out: one may straddle two words.
    words = (term for term in keywords(reply) if term.isascii() or len(term) != 2)
    return not reply.endswith("?") and known.issuperset(words)


def _has_shape(schema: Schema) -> bool:
    return not schema.keys().isdisjoint(("pattern", "enum", "format"))
