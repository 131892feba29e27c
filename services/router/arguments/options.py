"""The places in a request that a slot could be filled from, and the value that each would give. None is chosen here."""

import re
from collections.abc import Iterator
from typing import Any

from agent_reach.router.arguments.patterns import matcher
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.language import units
from agent_reach.router.language.cues import is_negated
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.names import names_in
from agent_reach.router.language.spans import Mention, apart_from, outermost, positions
from agent_reach.router.language.words import Word, is_function, words_of

#: The `unit` of an option for free text says what shows where it begins and ends. A name's is from `names_in`.
QUOTED, CODE, NUMERAL, EXAMPLE, ASSIGNED, DATE = "quoted", "code", "numeral", "example", "assigned", "date"

MAX_OPTIONS = 50  # for one slot; of more, none is clearly meant

_WORDS_THAT_ARE_CODES = {"ALL", "TRY", "TOP", "CUP", "PEN", "MAD", "GET", "PUT", "NEW", "CAN", "ARE", "AND", "PER"}
_VALUE_ENDS = r"[,;，；。?!？！\n]| and | \w+ ?[:=]"
_ASSIGNMENT = re.compile(
    rf"(?<=\w) ?[:=：] ?(?![/\d\s\"'“])((?:(?!{_VALUE_ENDS}).){{1,200}}?)(?=\.?$|\. |{_VALUE_ENDS})"
)
_TRUTH = {"true": True, "yes": True, "on": True, "enabled": True, "是": True}
_TRUTH |= {"false": False, "no": False, "off": False, "disabled": False, "否": False}
_STATED_TRUTH = re.compile(
    rf"\s*(?:[:=：]|is|set to|to|as|为)?\s*['\"]?({'|'.join(_TRUTH)})['\"]?(?=\s*(?:$|[,.;，。]|and\b))"
)
_DECLINED = re.compile("不需要|就?不[要用]|(?: is)? not (?:needed|required|wanted)")
_FLAG_WORDS = re.compile(
    r"\b(?:is|has|have|include|includes|with|enable|enabled|show|use|flag|only|should)\b|是否|包[含括]|只看"
)


class Options:
    def __init__(self, mentions: Mentions, signature: Signature) -> None:
        self._mentions = mentions
        self._signature = signature
        self._strings: list[Mention] | None = None

    def of(self, slot: Slot) -> list[Mention]:
        """Dates are left to calendar.py, since one period may fill several slots."""
        found = self._all_of(slot)
        return found if len(found) <= MAX_OPTIONS else []

    def _all_of(self, slot: Slot) -> list[Mention]:
        mentions = self._mentions
        match slot.kind:
            case "enum":
                numbers = [each for each in mentions.numbers if {each.value, str(each.value)} & set(slot.choices)]
                numbered = [each._replace(value=_choice(slot, each.value), unit=NUMERAL) for each in numbers]
                return outermost([*numbered, *apart_from(numbered, labelled(slot, mentions))])
            case "boolean":
                return outermost(_flags(slot, mentions))
            case "number":
                return [number for each in mentions.numbers if (number := _in_unit_of(slot, each))]
            case "time":
                layout = "%H:%M:%S%z" if slot.format else "%H:%M:%S" if "mm:ss" in slot.description.lower() else "%H:%M"
                at = [
                    mentions.now.replace(hour=each.value.hour, minute=each.value.minute, second=each.value.second)
                    for each in mentions.times
                ]
                return [
                    each._replace(value=written(when, layout)) for each, when in zip(mentions.times, at, strict=True)
                ]
            case "shaped":
                fits = matcher(slot.schema.get("pattern"), slot.format)
                found = outermost(each for each in mentions.phrases if fits(each.value))
                return [each for each in found if slot.format != "uri" or "://" in each.value]
            case "identifier" | "text" | "query" | "material":
                examples = [
                    each._replace(unit=EXAMPLE) for each in apart_from(mentions.quoted, labelled(slot, mentions))
                ]
                dates = mentions.periods + mentions.times if slot.role == "period" else []
                literal = [Mention(start, end, mentions.text[start:end], DATE) for start, end, *_ in dates]
                return outermost({each[:2]: each for each in self.strings() + examples + literal}.values())
        return []

    def strings(self) -> list[Mention]:
        """What could be free text for any slot."""
        if self._strings is None:
            mentions = self._mentions
            quoted = [each._replace(unit=QUOTED) for each in mentions.quoted]
            codes = [each._replace(unit=NUMERAL if each.value.isdigit() else CODE) for each in mentions.codes]
            taken = positions(quoted + codes + mentions.periods + mentions.numbers)
            words = [each for each in mentions.words if each.start not in taken and self._may_be_in_a_name(each)]
            names = [
                each
                for each in names_in(mentions.text, words)
                if not all(map(self._is_ordinary, mentions.words_in(each)))
            ]
            assigned = [Mention(*each.span(1), each[1], ASSIGNED) for each in _ASSIGNMENT.finditer(mentions.text)]
            self._strings = quoted + codes + names + apart_from(quoted, assigned)
        return self._strings

    def _may_be_in_a_name(self, word: Word) -> bool:
        """A capital makes any word part of a name, as in "First Bank", unless it begins a clause."""
        if word.text[0].isupper() and word.text not in ("I", "ID") and not self._mentions.begins_clause(word):
            return True
        return not self._is_ordinary(word)

    def _is_ordinary(self, word: Word) -> bool:
        signature = self._signature
        if len(word.text) == 1 and word.tag:
            return word.is_function
        if word.text.isupper() and any(word in each.described_by for each in signature.slots):  # such as "UUID"
            return True
        return (
            word.is_function or word in signature.described_by or any(word in each.named_by for each in signature.slots)
        )


def written(moment: Any, layout: str) -> str:
    """`strftime`, with the colon that RFC 3339 wants in an offset."""
    return re.sub(r"(?<=:\d\d[-+]\d\d)(?=\d\d$)", ":", moment.strftime(layout))


def _choice(slot: Slot, number: float) -> Any:
    return number if number in slot.choices else str(number)


def labelled(slot: Slot, mentions: Mentions) -> Iterator[Mention]:
    for label, value in slot.labels:
        exact = (len(label) <= 2 and label.isalpha()) or label in _WORDS_THAT_ARE_CODES  # "IT" is a value in capitals
        for start, end in mentions.places(label, exact=exact):
            found = Mention(start, end, value)
            if len(label) > 1 or all(len(each.text) == 1 for each in mentions.words_in(found)):  # not the 高 of 高铁
                yield found


def _flags(slot: Slot, mentions: Mentions) -> Iterator[Mention]:
    """A flag is set by its own name, as in "archived ones", "without archived ones" or "archived: no"."""
    spoken = slot.spoken_name
    for name in dict.fromkeys(
        (slot.name, spoken, *(_FLAG_WORDS.sub("", each).strip() for each in (spoken, slot.chinese_name)))
    ):
        keys = [each.key for each in words_of(name)]
        for number, first in enumerate(mentions.words if keys and not is_function(name) else ()):
            if first.key == keys[0] and [each.key for each in mentions.words[number : number + len(keys)]] == keys:
                found = Mention(first.start, mentions.words[number + len(keys) - 1].end, True)
                if stated := _STATED_TRUTH.match(mentions.lower, found.end):
                    yield Mention(found.start, stated.end(), _TRUTH[stated[1]], ASSIGNED)
                else:
                    yield found._replace(
                        value=not (is_negated(found, mentions) or _DECLINED.match(mentions.after(found)))
                    )


def _in_unit_of(slot: Slot, number: Mention) -> Mention | None:
    """None if it measures something else than the slot does: three days are no amount of money."""
    value: float | None = number.value
    if number.unit not in ("", units.COUNT, units.ORDINAL, units.MONEY):
        if slot.unit:
            value = units.converted(number.value, number.unit, slot.unit)
        elif slot.role in ("money", "limit", "year", "month") or slot.identifies:
            return None
    elif number.unit and slot.role == "money" and number.unit != units.MONEY:
        return None
    if value is None or (slot.schema["type"] == "integer" and not isinstance(value, int)):
        return None
    return number._replace(value=value)
