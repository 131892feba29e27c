"""What a request says besides its arguments, and whether any of that could be a condition of the call."""

import re
from collections.abc import Collection, Iterator, Sequence

from agent_reach.router.arguments.calendar import takes_periods
from agent_reach.router.arguments.claims import Claim
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.arguments.surroundings import WEAK
from agent_reach.router.language.cues import is_negated, with_cues
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.numbers import CURRENCY_AFTER
from agent_reach.router.language.spans import Mention, positions
from agent_reach.router.language.standard_names import are_currencies
from agent_reach.router.language.units import MONEY
from agent_reach.router.language.words import Word, is_function
from agent_reach.shared.contracts.effects import write_verbs_in

_MAX_SHOWN, _MAX_SHOWN_CHARS = 10, 100
_UNREAD_TIME = re.compile(
    r"(?:since|before|after|during|until|last|next|past|previous|coming|\w+day)\b"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)(?:\b|uary|ruary|ch\b|il\b|[ey]\b|ust|t?ember|ober)|\d+[-/.]\d"
    r"|.?[年月周节](?![份度报])|期间|[以之][前后来]"
)
_ONLY_READS = re.compile(r"(?i)\b(?:get|list|search|find|look up|retrieve|fetch)\b|查|获取|搜索")
_MINE = re.compile(r"\b(?:my|mine)\b|\bto me\b|我的")
_THEIRS = re.compile(r"\b(?:their|his|her)\b|[他她]们?的")
_PLACES_A_NAME = re.compile(r"(?:\b(?:in|at|from|by|near|outside)(?: the)? |在)$")


def unexplained(
    mentions: Mentions, signature: Signature, accepted: Sequence[Claim], filled: Collection[str]
) -> list[Word]:
    """The words that are no argument, no part of the tool's description and no mere asking."""
    covered = positions(with_cues(each.place, mentions) for each in accepted)
    known = [signature.described_by, *(each.named_by for each in signature.slots)]
    known += [each.described_by for each in signature.slots if each.name in filled]
    return [
        word
        for word in mentions.words
        if not (
            word.is_function
            or _is_verb_of_an_order(word, mentions)
            or covered.issuperset((word.start + (word.text[0] == "#"), word.end - 1))
            or any(word in each for each in known)
            or signature.described_by.has_misspelt(word)
        )
    ]


def conditions(
    mentions: Mentions, signature: Signature, filled: Collection[str], unused: Sequence[Claim], words: Sequence[Word]
) -> list[Mention]:
    """What could narrow the call, of the unexplained `words` and the `unused` claims."""
    empty = [each for each in signature.slots if each.name not in filled]
    found = plain_conditions(mentions, signature, filled, unused)
    takes_any = any(map(_takes_any_words, empty))
    found += [_place(each) for each in words if takes_any or _narrows(each, mentions, signature)]
    # To name a parameter, as "sales by region" does, is to want something of it.
    unlisted = (each for each in empty if not each.required and not is_function(each.spoken_name))
    places = (Mention(*place, None) for slot in unlisted for place in mentions.places(slot.spoken_name))
    found += [each for each in places if not all(word in signature.described_by for word in mentions.words_in(each))]
    found += _other_action(mentions, signature)
    found += _words_of_flags(mentions, signature, [each for each in empty if each.is_flag])
    if any(each.kind == "number" and not takes_periods(each) for each in empty):
        found += [each for each in mentions.numbers if not is_article(each, mentions)]
    if any(each.kind in ("shaped", "identifier") for each in empty):
        found += mentions.codes + mentions.quoted
    if any(each.role == "person" and not each.required for each in empty):
        found += [Mention(*each.span(), None) for each in _MINE.finditer(mentions.lower)]
    if any((each.role in ("person", "name") or each.identifies) and not each.required for each in empty):
        found += [Mention(*each.span(), None) for each in _THEIRS.finditer(mentions.lower)]
    if any(map(takes_periods, empty)):  # a time that we cannot read, such as "since the merger"
        timely = (each for each in mentions.words if _UNREAD_TIME.match(mentions.lower, each.start))
        found += [_place(each) for each in timely if each not in signature.described_by]
    if any(takes_periods(each) or each.role == "period" for each in signature.slots):
        found += [each for each in mentions.periods if empty or not mentions.is_bare_number(each)]
        found += [each for each in mentions.numbers if each.unit in ("day", "week", "month")]
    elif signature.slots:  # the present is no answer about the past
        unknown, today = {each.start for each in words}, mentions.now.date()
        past = (each for each in mentions.periods if each.value and each.value.first < today)
        found += [each for each in past if each.start in unknown and not mentions.is_bare_number(each)]
    return found


def plain_conditions(
    mentions: Mentions, signature: Signature, filled: Collection[str], unused: Sequence[Claim]
) -> list[Mention]:
    """Values of a kind that an empty slot takes, which for some reason it has not: "not closed", "45 CAD"."""
    empty = [each for each in signature.slots if each.name not in filled]
    names = {each.name for each in empty if each.kind in ("enum", "boolean", "shaped", "time", "date")}
    found = [
        each.place for each in unused if names & each.arguments.keys() and _says_something(each, mentions, signature)
    ]
    if any(are_currencies(each.choices) for each in empty):
        currencies = (CURRENCY_AFTER.match(mentions.text, each.end) for each in mentions.numbers)
        found += [
            Mention(each.end() - len(each[0].strip()), each.end(), None, MONEY)
            for each in currencies
            if each and not each["bare"]
        ]
    return found


def _narrows(word: Word, mentions: Mentions, signature: Signature) -> bool:
    """Whether it limits the answer although no slot could take it, as in "best sellers in Germany"."""
    if not signature.slots:
        return False
    if word.is_proper and (word.tag or word.text[0].isupper()) and _PLACES_A_NAME.search(mentions.before(word)):
        return True
    if any(each.required for each in signature.slots):
        return False
    # A tool that needs nothing lists things, and a word beside their name says which.
    place = _place(word)
    beside = [each for each in mentions.words_before(place, 1) if word.start - each.end <= 1]
    beside += [each for each in mentions.words_after(place, 1) if each.start - word.end <= 1]
    return word.tag[:1] != "v" and any(each in signature.described_by and not each.is_function for each in beside)


def _other_action(mentions: Mentions, signature: Signature) -> list[Mention]:
    """To "delete order AB1" is neither to get it nor to create it, however well the other words fit."""
    verb = next((each for each in mentions.words if not each.is_function), None)
    if not verb or verb in signature.described_by or write_verbs_in(verb.text) != [verb.text.lower()]:
        return []
    has_its_own = write_verbs_in(signature.named_by.text) or _ONLY_READS.search(signature.action.text)
    return [_place(verb)] if has_its_own and (verb.tag or mentions.begins_clause(verb)) else []


def _words_of_flags(mentions: Mentions, signature: Signature, flags: list[Slot]) -> Iterator[Mention]:
    """A description lists a tool's flags, so their words are known; but in a request they set one."""
    for word in mentions.words if flags else ():
        if len(word.text) > 1 and not word.is_function and word not in signature.named_by:
            having = {each for each in signature.slots if word in each.named_by or word in each.described_by}
            if having and having <= set(flags):
                yield _place(word)


def _place(word: Word) -> Mention:
    return Mention(word.start, word.end, None)


def as_phrases(parts: Sequence[Mention], mentions: Mentions) -> list[str]:
    """For the caller: neighbours joined, and not too many."""
    spans: list[list[int]] = []
    for start, end, *_ in sorted(parts, key=lambda each: each.start):
        if spans and not mentions.text[spans[-1][1] : start].strip():
            spans[-1][1] = max(end, spans[-1][1])
        else:
            spans.append([start, end])
    return list(dict.fromkeys(mentions.text[start:end][:_MAX_SHOWN_CHARS] for start, end in spans))[:_MAX_SHOWN]


def _takes_any_words(slot: Slot) -> bool:
    """An enum's value or a flag may be meant in words that the schema does not have. A currency has few names."""
    if slot.kind == "enum":
        return not are_currencies(slot.choices) and (len(slot.choices) > 1 or not slot.required)
    if slot.kind == "number":
        return False
    return slot.kind in ("boolean", "text", "query", "question", "material", "other") or (
        slot.kind == "identifier" and not slot.required
    )


def _says_something(claim: Claim, mentions: Mentions, signature: Signature) -> bool:
    """Whether a value that was not taken is more than a word such as "on", or one of the tool's name."""
    if claim.weight >= WEAK or is_negated(claim.place, mentions):
        return True
    words = mentions.words_in(claim.place)
    return not mentions.begins_clause(claim.place) and not all(
        each.is_function or each in signature.named_by for each in words
    )


def _is_verb_of_an_order(word: Word, mentions: Mentions) -> bool:
    return bool(re.match(r" (?:an?|the|me|my|our|all)\b", mentions.after(word))) and mentions.begins_clause(word)


def is_article(number: Mention, mentions: Mentions) -> bool:
    return number.value == 1 and mentions.lower[number.start] in "o一"
