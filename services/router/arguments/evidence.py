"""How strongly the words around a value say that it is one slot's. Being the only value of its kind is no evidence."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from agent_reach.router.arguments.options import ASSIGNED, CODE, DATE, EXAMPLE, NUMERAL, QUOTED, labelled
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.language import units
from agent_reach.router.language.cues import bound_of, direction_of, is_negated, with_cues
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.names import LOWER_CASE, NAME, PLACE
from agent_reach.router.language.spans import Mention, positions
from agent_reach.router.language.standard_names import country_names
from agent_reach.router.language.words import Word, is_function

#: Weights of evidence, which add up. Below `WEAK` a value is not taken; below `SURE` an LLM is asked, if there is one.
WEAK, SURE, NAMED = 0.25, 0.5, 1.0

# What may stand between a parameter's name and its value.
_LINKS = {"of", "is", "are", "as", "to", "be", "set", "with", "the", "a", "an", "named", "called", "titled", "by", "s"}
_LINKS |= {"是", "为", "的", "叫", "改为", "设为"}
_GAP = re.compile(r"[\s:=：#$€£¥￥'\"’]*")
_NAMING = re.compile(r"(?:\b(?:named|called|titled)|名[为叫]|叫做?)\s*$")
_AT_PLACE = re.compile(r"(?:\b(?:in|at|near|around)(?: the)?|在)\s*$")
_FIRST_FEW = re.compile(r"(?:\b(?:top|first|last|latest|newest|only|just)|前|最[近新]的?)\s*$")
_SET_TO = re.compile(r"(?:\bto|[到为成至])\s*[$€£¥￥]?$")
_OF_ONESELF = re.compile(r"\W*(?:(?:i|we) (?:have|had|got|am|are|was|were)\b|i['’](?:m|ve)\b|我们?还?[有在是])")
_OWNED = re.compile(r"(?:\b(?:have|has|had|got)|[有了])\s*[$€£¥￥]?$")
_VALUE_FOLLOWS = re.compile(r"(?: (?:as|is|of)|:)? (?:[\"']|\S*\d\S*[.:@/-]\w)")
_LEADS_TO = re.compile(r"\s*(?:(?:to|into)\b|->|[到至去飞兑换折合~→])")


@dataclass(frozen=True)
class Evidence:
    mentions: Mentions
    signature: Signature
    asked: Collection[str] = ()  # the slots that the text is a reply about

    def weigh(self, slot: Slot, option: Mention) -> float:
        """0 if nothing speaks for it, or something speaks against it."""
        if slot.kind != "boolean" and is_negated(option, self.mentions):
            return 0
        label = self.label(slot, option) + SURE * (slot.name in self.asked)
        if slot.kind == "shaped":
            weight = self._directed(slot, option, label + SURE)
        elif label < SURE and self.is_aside(option):
            weight = 0
        elif slot.kind == "number" or (
            slot.kind == "enum"
            and self.mentions.text[option.start].isdigit()
            and (isinstance(option.value, int | float) or option.value.isdigit())
        ):
            weight = self._number(slot, option, label)
        elif slot.kind in ("enum", "boolean"):
            weight = self._choice(slot, option, label)
        elif slot.kind == "time":
            weight = self._directed(slot, option, label + SURE)
        else:
            weight = self._text(slot, option, label)
        return weight + 0.01 * slot.required if weight else 0

    def label(self, slot: Slot, option: Mention) -> float:
        """The weight of the slot's name or description beside the value, as in `limit 5` and `the "eth0" interface`."""
        before, after = list(self._words_before(option)), self._word_after(option)
        weight = 0.0
        if before and (nearest := self._names(slot, before[0])) and not self._is_anothers(slot, before):
            weight = nearest + sum(self._names(slot, each) for each in before[1:]) / 2
            # In "2 adults 3 children", "adults" is not about the 3.
            if (
                len(before) > 1
                and before[1].text.isdigit()
                and after
                and any(after in each.named_by for each in self.signature.slots)
            ):
                weight /= 2
        elif is_function(slot.name) and re.search(rf"\b{slot.name} ?[:=] ?$", self.mentions.before(option)):
            weight = NAMED  # a name such as "to" labels only with a colon
        return weight + 0.8 * self._names(slot, after) if after else weight

    def is_aside(self, option: Mention) -> bool:
        """Whether its clause is about something else, as the first is in "I fly tomorrow, so show my balance"."""
        mentions = self.mentions
        clause = mentions.clause_around(option)
        values = positions([with_cues(option, mentions), *mentions.numbers, *mentions.periods, *self._labels])
        beside = [each for each in mentions.words_in(clause) if each.start not in values and not each.is_function]
        if any(map(self._is_about_the_tool, beside)) or not any(map(self._is_about_the_tool, mentions.words)):
            return False
        has_a_subject = _OF_ONESELF.match(mentions.lower, clause.start)
        return bool(has_a_subject) or any(each.text.isalpha() and not each.text[0].isupper() for each in beside)

    @cached_property
    def _labels(self) -> list[Mention]:
        return [each for slot in self.signature.slots if slot.choices for each in labelled(slot, self.mentions)]

    def _is_about_the_tool(self, word: Word) -> bool:
        if word.is_function or (word.tag and len(word.text) == 1):
            return False
        return word in self.signature.described_by or any(
            word in each.named_by or word in each.described_by for each in self.signature.slots
        )

    def _names(self, slot: Slot, word: Word) -> float:
        """A word that several slots share says less for each."""
        slots = self.signature.slots
        if word.tag and len(word.text) == 1:
            return 0
        if word in slot.named_by or word.text.lower() == slot.name.lower():
            return NAMED / math.sqrt(sum(word in each.named_by for each in slots) or 1)
        if word in slot.described_by and not word.is_function and not any(word in each.named_by for each in slots):
            return 0.4 / sum(word in each.described_by for each in slots)
        return 0

    def _is_anothers(self, slot: Slot, before: list[Word]) -> bool:
        """A "customer ID" is not the ID of an order."""
        if (
            len(before) < 2
            or before[0].key not in ("id", "number", "code", "name", "编号")
            or before[0].start - before[1].end > 1
        ):
            return False
        owner = before[1]
        return not (
            owner in slot.named_by
            or owner in slot.described_by
            or owner in self.signature.named_by
            or self.mentions.begins_clause(owner)
            or owner.key == "uniqu"
        )

    def _words_before(self, option: Mention) -> Iterator[Word]:
        """The nearest first, without the links, and as far as they run on without a break."""
        end, is_first = option.start, True
        for word in self.mentions.words_before(option, 6):
            if not _GAP.fullmatch(self.mentions.text, min(word.end, end), end) or (is_first and word.text == "with"):
                return
            if word.text.lower() not in _LINKS:
                if word.is_function and not any(
                    word in each.named_by and len(word.text) > 3 for each in self.signature.slots
                ):
                    return
                is_first = False
                yield word
            end = word.start

    def _word_after(self, option: Mention) -> Word | None:
        following = self.mentions.words_after(option, 1)
        adjoins = following and not self.mentions.text[option.end : following[0].start].strip()
        return following[0] if adjoins and not following[0].is_function else None

    def _directed(self, slot: Slot, option: Mention, weight: float) -> float:
        """For pairs such as `from` and `to`: the value after "to", and the one after "from" or just before "to"."""
        if not slot.side:
            return weight
        mentions, direction = self.mentions, direction_of(option, self.mentions)
        if not direction and (_LEADS_TO.match(mentions.after(option)) or self._is_beside_an_amount(option)):
            direction = "start"
        if not direction or weight >= NAMED + SURE:
            return weight
        return weight + SURE if direction == slot.side else 0

    def _is_beside_an_amount(self, option: Mention) -> bool:
        return any(0 <= option.start - each.end <= 1 or each.start == option.end for each in self.mentions.numbers)

    def _number(self, slot: Slot, number: Mention, label: float) -> float:
        mentions, noun = self.mentions, self._word_after(number)
        before, bound = mentions.before(number), bound_of(number, mentions)
        measured = number.unit not in ("", units.COUNT, units.ORDINAL, units.MONEY)
        if measured and not slot.unit and number.unit not in ("degree", "year", "pixel"):
            return 0  # five minutes may have to be sent as 5, 300 or 300000
        if bound and bound != slot.side and not (slot.role == "limit" and bound == "end"):
            return 0
        counts_results = noun is not None and noun in self.signature.described_by
        if slot.role == "limit" and (
            _FIRST_FEW.search(before)
            or (number.unit == units.COUNT and counts_results)
            or (counts_results and noun and noun.text.endswith("s"))
        ):
            return label + SURE
        if number.unit == units.MONEY and not (label or bound) and self._is_another_sum(number):
            return 0
        if (measured and slot.unit) or (number.unit == units.MONEY and slot.role == "money"):
            label += SURE
        elif noun and not self._names(slot, noun) and number.unit != units.MONEY and label < NAMED:
            return 0  # it counts something else
        elif number.unit == units.MONEY and label < SURE:
            return 0
        if slot.side and slot.role != "limit":
            side = bound or direction_of(number, mentions)
            return label + SURE if side == slot.side else label if label >= NAMED * 0.7 else 0
        if slot.identifies or slot.spoken_name == "index":
            label += SURE * before.endswith("#")
        if slot.required and not number.unit and not mentions.after(number).startswith(" of "):
            label += self._follows_the_action(slot, number)
        return label if label >= 0.4 else 0

    def _is_another_sum(self, amount: Mention) -> bool:
        """As in "my balance is $900" and "it cost $80"."""
        word = next(self._words_before(amount), None)
        if not word or word.is_proper or not word.text.isalpha() or word.start in positions(self._labels):
            return bool(_OWNED.search(self.mentions.before(amount)))
        is_verb = self.mentions.begins_clause(word) and not word.tag and not word.text.endswith("ed")
        return not (is_verb or word.text[0].isupper() or word in self.signature.described_by or word.tag[:1] == "n")

    def _follows_the_action(self, slot: Slot, number: Mention) -> float:
        """As in "refund 35", and in "set the volume in the hall to 7"."""
        if _SET_TO.search(self.mentions.before(number)):
            clause = self.mentions.words_in(self.mentions.clause_around(number))
            return SURE * any(self._names(slot, each) >= SURE for each in clause if each.end <= number.start)
        verb = next(self._words_before(number), None)
        if not verb or slot.role != "money" or any(verb in each.named_by for each in self.signature.slots):
            return 0
        return 0.4 * (verb in self.signature.named_by or (verb.tag.startswith("v") and verb in self.signature.action))

    def _choice(self, slot: Slot, option: Mention, label: float) -> float:
        words = self.mentions.words_in(option)
        if option.unit == ASSIGNED:
            return NAMED
        if label < SURE and not slot.required:
            # "Open the issue list" sets no filter, and "in" is in most sentences.
            is_verb = self.mentions.begins_clause(option) and re.match(
                r" (?:the|my|our|an?|all|up)\b", self.mentions.after(option)
            )
            if is_verb or (words and all(each in self.signature.named_by for each in words)):
                return 0
        if label < SURE and words and all(each.is_function and not each.text.isupper() for each in words):
            return WEAK if option.value == "all" else 0
        if slot.kind == "boolean":
            return WEAK
        return self._directed(slot, option, label + SURE)

    def _text(self, slot: Slot, option: Mention, label: float) -> float:
        before, form = self.mentions.before(option), option.unit
        if form == DATE:  # how the tool wants a date written is not known, so only the usual way is passed on
            return (
                self._directed(slot, option, label + SURE)
                if slot.name in self.asked or re.fullmatch(r"\d{4}(?:-\d\d-\d\d)?", option.value)
                else 0
            )
        if form == ASSIGNED or (form == NUMERAL and not before.endswith("#")):
            return label if label >= SURE and not (form == NUMERAL and self._counts_something(slot, option)) else 0
        if slot.kind in ("query", "material") and form != QUOTED:
            return 0
        if slot.kind == "identifier" and form in (NAME, PLACE, LOWER_CASE):
            return label if label >= SURE and " " not in option.value and option.value.isupper() else 0
        if form == LOWER_CASE and slot.name not in self.asked and not _NAMING.search(before):
            cued = re.search(r"\b(?:for|of|from|in|at) $", before) and slot.role in ("name", "place", "person")
            return WEAK if slot.required and (cued or label >= 0.4) else 0
        if form not in (QUOTED, EXAMPLE) and not slot.is_written_like(option.value):
            return 0
        if form == EXAMPLE and _VALUE_FOLLOWS.match(self.mentions.after(option)):
            return 0  # it is a label, as "IP address" is before an address
        weight = label + self._fits_role(slot, option)
        if slot.role == "place" and option.value.lower() in country_names() and "city" in slot.spoken_name:
            return 0
        if not (
            weight
            or slot.many
            or form == EXAMPLE
            or self._is_labelled_otherwise(slot, option)
            or self._describes_a_noun(option)
        ):
            is_only_name = slot.role == "name" and sum(each.kind == "text" for each in self.signature.slots) == 1
            weight = WEAK if slot.required or (is_only_name and form in (NAME, QUOTED)) else 0
        return self._directed(slot, option, weight) if weight else 0

    def _fits_role(self, slot: Slot, option: Mention) -> float:
        before, form = self.mentions.before(option), option.unit
        if form == EXAMPLE:
            is_purpose = all(
                each in self.signature.named_by or each.is_function for each in self.mentions.words_in(option)
            )
            return 0 if is_purpose and not slot.required else 0.45
        if slot.kind == "identifier":
            rivals = (each for each in self.signature.slots if each.kind in ("text", "identifier") and each is not slot)
            is_likeliest = slot.required or not any(rivals)
            return SURE * (form in (CODE, NUMERAL) and is_likeliest and not self._is_labelled_otherwise(slot, option))
        if slot.role == "country":
            return 0.7 * (option.value.lower() in country_names())
        if slot.role == "place":
            is_at = form in (NAME, QUOTED) and _AT_PLACE.search(before) and not self._describes_a_noun(option)
            return 0.6 * (form == PLACE or bool(is_at))
        if slot.role == "author":
            return 0.6 * before.endswith("by ")
        return 0.6 * (slot.role == "name" and bool(_NAMING.search(before)))

    def _counts_something(self, slot: Slot, numeral: Mention) -> bool:
        noun = self._word_after(numeral)
        has_unit = any(each.unit for each in self.mentions.numbers if each.start == numeral.start)
        return has_unit or (noun is not None and noun.text.endswith("s") and not self._is_about_the_tool(noun))

    def _describes_a_noun(self, option: Mention) -> bool:
        """As `IP` does in "the IP address"."""
        noun = self._word_after(option)
        if noun is None or noun.tag or option.unit == QUOTED or noun.start in positions(self.mentions.periods):
            return False
        return not self._is_about_the_tool(noun)

    def _is_labelled_otherwise(self, slot: Slot, option: Mention) -> bool:
        """As `C17` is in "the order of customer C17", for a tool that knows of no customers."""
        previous = self.mentions.words_before(option, 1)
        if (
            not previous
            or previous[0].is_function
            or self.mentions.begins_clause(previous[0])
            or previous[0].tag[:1] not in ("", "n")
        ):
            return False
        word = previous[0]
        if word.key in ("id", "number", "code"):
            return not slot.identifies or self._is_anothers(slot, list(self._words_before(option)))
        return bool(_GAP.fullmatch(self.mentions.text, word.end, option.start)) and not self._is_about_the_tool(word)
