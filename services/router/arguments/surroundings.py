"""The words around a place in a request, and which of a capability's parameters they speak of."""

import math
import re
from collections.abc import Iterator
from functools import cache, cached_property

from agent_reach.router.arguments.options import QUOTED, labelled
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.language.cues import with_cues
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.spans import Mention, positions
from agent_reach.router.language.words import Word, is_function

#: Weights of evidence, which add up. Below `WEAK` a value is not taken; below `SURE` an LLM is asked, if there is one.
WEAK, SURE, NAMED = 0.25, 0.5, 1.0

# What may stand between a parameter's name and its value.
_LINKS = {"of", "is", "are", "as", "to", "be", "set", "with", "the", "a", "an", "named", "called", "titled", "by", "s"}
_LINKS |= {"是", "为", "的", "叫", "改为", "设为"}
_GAP = re.compile(r"[\s:=：#$€£¥￥'\"’]*")
_OF_ONESELF = re.compile(r"\W*(?:(?:i|we) (?:have|had|got|am|are|was|were)\b|i['’](?:m|ve)\b|我们?还?[有在是])")
_OWNED = re.compile(r"(?:\b(?:have|has|had|got)|[有了])\s*[$€£¥￥]?$")
_POINTS = re.compile(r"(?:\b(?:that|this) |[那这该].?)$")
_COUNTED = ("item", "items", "records", "results")  # they narrow no request, but a number may count them


class Surroundings:
    """Every slot asks about the same words and places, so each answer is worked out once."""

    def __init__(self, mentions: Mentions, signature: Signature) -> None:
        self.mentions = mentions
        self.signature = signature
        self.words_before = cache(lambda place: list(self._words_before(place)))
        self.noun_after = cache(self._noun_after)
        self.is_referred_to = cache(self._is_referred_to)
        self.is_aside = cache(self._is_aside)
        self._slots_named = cache(self._slots_named_by)
        self._other_matters = cache(self._other_matters_in)

    def label(self, slot: Slot, place: Mention) -> float:
        """The weight of the slot's name or description beside the value, as in `limit 5` and `the "eth0" interface`."""
        before, after = self.words_before(place), self.noun_after(place)
        weight = 0.0
        if before and (nearest := self.names(slot, before[0])) and not self._is_anothers(slot, before):
            weight = nearest + sum(self.names(slot, each) for each in before[1:]) / 2
            # In "2 adults 3 children", "adults" is not about the 3.
            if len(before) > 1 and before[1].text.isdigit() and after and self.is_a_name(after):
                weight /= 2
        elif is_function(slot.name) and re.search(rf"\b{slot.name} ?[:=] ?$", self.mentions.before(place)):
            weight = NAMED  # a name such as "to" labels only with a colon
        return weight + 0.8 * self.names(slot, after) if after else weight

    def names(self, slot: Slot, word: Word) -> float:
        """A word that several slots share says less for each."""
        named, described = self._slots_named(word)
        if named:
            return NAMED / math.sqrt(len(named)) * (slot in named)
        return 0.4 / len(described) if slot in described else 0

    def is_a_name(self, word: Word) -> bool:
        """Of any parameter."""
        return bool(self._slots_named(word)[0])

    def is_about_the_tool(self, word: Word) -> bool:
        if word.is_function or (word.tag and len(word.text) == 1):
            return False
        return any(self._slots_named(word)) or word in self.signature.described_by

    def describes_a_noun(self, place: Mention) -> bool:
        """As `IP` does in "the IP address", and `$80` in "the $80 jacket"."""
        noun = self.noun_after(place)
        if noun is None or noun.tag or place.unit == QUOTED or noun.start in self._values:
            return False
        return not (noun.start < with_cues(place, self.mentions).end or self.is_about_the_tool(noun))

    def is_another_sum(self, amount: Mention) -> bool:
        """As in "my balance is $900" and "it cost $80"."""
        word = next(iter(self.words_before(amount)), None)
        if not word or word.is_proper or not word.text.isalpha() or word.start in self._values:
            return bool(_OWNED.search(self.mentions.before(amount)))
        is_verb = self.mentions.begins_clause(word) and not word.tag and not word.text.endswith("ed")
        return not (is_verb or word.text[0].isupper() or word in self.signature.described_by or word.tag[:1] == "n")

    def is_labelled_otherwise(self, slot: Slot, place: Mention) -> bool:
        """As `C17` is in "the order of customer C17", for a tool that knows of no customers."""
        word = next(iter(self.mentions.words_before(place, 1)), None)
        if word and word.text in ("to", "is", "as") and (label := next(iter(self.words_before(place)), None)):
            return label.text.islower() and not (self.is_about_the_tool(label) or self.mentions.begins_clause(label))
        if not word or word.is_function or self.mentions.begins_clause(word) or word.tag[:1] not in ("", "n"):
            return False
        if word.key in ("id", "number", "code"):
            return not slot.identifies or self._is_anothers(slot, self.words_before(place))
        return bool(_GAP.fullmatch(self.mentions.text, word.end, place.start)) and not self.is_about_the_tool(word)

    def _is_referred_to(self, slot: Slot) -> bool:
        """As the customer is in "that customer's balance", and so not named."""
        named = (each for each in self.mentions.words if self.names(slot, each))
        return any(_POINTS.search(self.mentions.before(each)) for each in named)

    def _is_anothers(self, slot: Slot, before: list[Word]) -> bool:
        """A "customer ID" is not the ID of an order."""
        if len(before) < 2 or before[0].key not in ("id", "number", "code", "name", "编号"):
            return False
        owner = before[1]
        if before[0].start - owner.end > 1 or owner.key == "uniqu" or self.mentions.begins_clause(owner):
            return False
        return not (owner in slot.named_by or owner in slot.described_by or owner in self.signature.named_by)

    def _is_aside(self, place: Mention) -> bool:
        """Whether its clause is about something else, as the first is in "I fly tomorrow, so show my balance"."""
        clause = self.mentions.clause_around(place)
        if (others := self._other_matters(clause)) is None:
            return False
        own = with_cues(place, self.mentions)
        has_a_subject = _OF_ONESELF.match(self.mentions.lower, clause.start)
        return bool(has_a_subject) or any(not own.start <= each.start < own.end for each in others)

    def _other_matters_in(self, clause: Mention) -> list[Word] | None:
        """The ordinary words of a clause; or None, unless the tool is spoken of only in other clauses."""
        words = [each for each in self.mentions.words_in(clause) if each.start not in self._values]
        if any(map(self.is_about_the_tool, words)) or not self._speaks_of_the_tool:
            return None
        return [each for each in words if each.text.isalpha() and not (each.is_function or each.text[0].isupper())]

    @cached_property
    def _speaks_of_the_tool(self) -> bool:
        return any(each.start not in self._values and self.is_about_the_tool(each) for each in self.mentions.words)

    @cached_property
    def _values(self) -> set[int]:
        mentions = self.mentions
        labels = [each for slot in self.signature.slots if slot.choices for each in labelled(slot, mentions)]
        return positions([*mentions.numbers, *mentions.periods, *labels])

    def _slots_named_by(self, word: Word) -> tuple[list[Slot], list[Slot]]:
        """The slots that have the word in their name, and those that have it in their description."""
        text, slots = word.text, self.signature.slots
        if word.tag and len(text) == 1:
            return [], []
        named = [each for each in slots if word in each.named_by or text.lower() == each.name.lower()]
        return named, [] if word.is_function else [each for each in slots if word in each.described_by]

    def _words_before(self, place: Mention) -> Iterator[Word]:
        """The nearest first, without the links, and as far as they run on without a break."""
        end, is_first = place.start, True
        for word in self.mentions.words_before(place, 6):
            if not _GAP.fullmatch(self.mentions.text, min(word.end, end), end) or (is_first and word.text == "with"):
                return
            if word.text.lower() not in _LINKS:
                if word.is_function and not (len(word.text) > 3 and self.is_a_name(word)):
                    return
                is_first = False
                yield word
            end = word.start

    def _noun_after(self, place: Mention) -> Word | None:
        word = next(iter(self.mentions.words_after(place, 1)), None)
        if not word or self.mentions.text[place.end : word.start].strip():
            return None
        return word if word.text in _COUNTED or not word.is_function else None
