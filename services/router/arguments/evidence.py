"""How strongly the words around a value say that it is one slot's. Being the only value of its kind is no evidence."""

import re
from collections.abc import Collection

from agent_reach.router.arguments.options import ASSIGNED, CODE, DATE, EXAMPLE, NUMERAL, QUOTED
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.arguments.surroundings import NAMED, SURE, WEAK, Surroundings
from agent_reach.router.language import units
from agent_reach.router.language.cues import bound_of, direction_of, is_negated
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.names import LOWER_CASE, NAME, PLACE
from agent_reach.router.language.spans import Mention
from agent_reach.router.language.standard_names import country_names

_NAMING = re.compile(r"(?:\b(?:named|called|titled)|名[为叫]|叫做?)\s*$")
_AT_PLACE = re.compile(r"(?:\b(?:in|at|near|around)(?: the)?|在)\s*$")
_FOR = re.compile(r"\b(?:for|of|from|to|in|at) $")
_SPEAKS = re.compile(r"[让叫说要]| (?:asked|asks|wants|said|says|needs|told)\b")
_FIRST_FEW = re.compile(r"(?:\b(?:top|first|last|latest|newest|only|just)|前|最[近新]的?)\s*$")
_SET_TO = re.compile(r"(?:\bto|[到为成至])\s*[$€£¥￥]?$")
_VALUE_FOLLOWS = re.compile(r"(?: (?:as|is|of)|:)? (?:[\"']|\S*\d\S*[.:@/-]\w)|: \d")
_LEADS_TO = re.compile(r"\s*(?:(?:to|into)\b|->|[到至去飞寄兑换折合~→])")
_WITH_A_MEASURE = re.compile(r"\bwith (?:an? )?\w+ (?:of )?\w+(?: \w+)? $")  # "with a rating above 4" is no price
_CALLED_AN_ID = re.compile(r"(?:id|identifier|code|key|number|token|sku)\W*(?:is |of )?$")
_LONGEST_AMOUNT = 8  # digits; a longer bare number is a telephone's or an account's


class Evidence:
    def __init__(self, mentions: Mentions, signature: Signature, asked: Collection[str] = ()) -> None:
        """`asked` names the slots that the text is a reply about."""
        self.mentions = mentions
        self.signature = signature
        self.asked = asked
        self.around = Surroundings(mentions, signature)

    def weigh(self, slot: Slot, option: Mention) -> float:
        """0 if nothing speaks for it, or something speaks against it."""
        if slot.kind != "boolean" and is_negated(option, self.mentions):
            return 0
        label = self.label(slot, option)
        if slot.kind != "shaped" and label < SURE and self.around.is_aside(option):
            return 0
        if slot.kind in ("shaped", "time"):
            weight = self._directed(slot, option, label + SURE)
        elif slot.kind == "number" or (slot.kind == "enum" and option.unit == NUMERAL):
            weight = self._number(slot, option, label)
        elif slot.kind in ("enum", "boolean"):
            weight = self._choice(slot, option, label)
        else:
            weight = self._text(slot, option, label)
        return weight + 0.01 * slot.required if weight else 0

    def label(self, slot: Slot, option: Mention) -> float:
        """To have been asked for is as good as a label."""
        return self.around.label(slot, option) + SURE * (slot.name in self.asked)

    def is_anothers(self, slot: Slot, number: Mention) -> bool:
        """Whether the words show a number to be something else's, whoever takes it for the slot's."""
        around, noun = self.around, self.around.noun_after(number)
        if around.label(slot, number):
            return False
        counts = noun is not None and number.unit != units.MONEY and not around.is_about_the_tool(noun)
        is_year = slot.role != "year" and any(each[:2] == number[:2] for each in self.mentions.periods)
        is_year &= self.mentions.before(number).endswith(("in ", "from ", "since "))
        return counts or is_year or around.is_aside(number) or around.is_another_sum(number)

    def _directed(self, slot: Slot, option: Mention, weight: float) -> float:
        """For pairs such as `from` and `to`: the value after "to", and the one after "from" or just before "to"."""
        if not slot.side:
            return weight
        mentions, direction = self.mentions, direction_of(option, self.mentions)
        beside_an_amount = (0 <= option.start - each.end <= 1 or each.start == option.end for each in mentions.numbers)
        if not direction and (_LEADS_TO.match(mentions.after(option)) or any(beside_an_amount)):
            direction = "start"
        if not direction or weight >= NAMED + SURE:
            return weight
        return weight + SURE if direction == slot.side else 0

    def _number(self, slot: Slot, number: Mention, label: float) -> float:
        mentions, around, noun = self.mentions, self.around, self.around.noun_after(number)
        before, bound = mentions.before(number), bound_of(number, mentions)
        is_money = number.unit == units.MONEY
        is_measured = number.unit not in ("", NUMERAL, units.COUNT, units.ORDINAL, units.MONEY)
        if is_measured and not slot.unit and number.unit not in ("degree", "year", "pixel"):
            return 0  # five minutes may have to be sent as 5, 300 or 300000
        if bound and bound != slot.side and not (slot.role == "limit" and bound == "end"):
            return 0
        if bound and not label and not number.unit and _WITH_A_MEASURE.search(before):
            return 0
        if self._is_how_many(slot, number):
            return label + SURE
        if (
            is_money
            and not bound
            and (around.describes_a_noun(number) or (not label and around.is_another_sum(number)))
        ):
            return 0
        if (is_measured and slot.unit) or (is_money and slot.role == "money"):
            label += SURE
        elif (is_money and label < SURE) or (noun and not is_money and not around.names(slot, noun) and label < NAMED):
            return 0  # it is the price, or the count, of something else
        if slot.side and slot.role != "limit":
            side = bound or direction_of(number, mentions)
            return label + SURE if side == slot.side else label if label >= NAMED * 0.7 else 0
        if slot.identifies or slot.spoken_name == "index":
            label += SURE * before.endswith("#")
        if slot.required and not number.unit:
            label += self._follows_the_action(slot, number)
        return label if label > WEAK else 0

    def _is_how_many(self, slot: Slot, number: Mention) -> bool:
        """As in "the top 5" and "5 invoices" for a limit, and in "add 2 of AB-123" and 加两件 for a quantity."""
        noun, after = self.around.noun_after(number), self.mentions.after(number)
        is_counted = noun is not None and noun in self.signature.described_by
        is_counted = is_counted and noun is not None and (number.unit == units.COUNT or noun.text.endswith("s"))
        if slot.role == "quantity":
            is_of_an_article = re.match(r" (?:of |x )?[a-z]*-?\d", after) and not number.unit
            is_past = self.mentions.before(number).endswith("了")
            return bool(is_counted or is_of_an_article or (number.unit == units.COUNT and not (noun or is_past)))
        return slot.role == "limit" and bool(is_counted or _FIRST_FEW.search(self.mentions.before(number)))

    def _follows_the_action(self, slot: Slot, number: Mention) -> float:
        """As in "refund 35", "the square root of 16" and "set the volume in the hall to 7"."""
        mentions, signature = self.mentions, self.signature
        if _SET_TO.search(mentions.before(number)):
            return SURE * any(self.around.names(slot, each) >= SURE for each in mentions.words_before(number, 8))
        word = next(iter(self.around.words_before(number)), None)
        if not word or self.around.is_a_name(word) or mentions.after(number).startswith(" of "):
            return 0
        if slot.role == "money":  # after its verb only: the number in "order 12345" is no amount
            is_verb = word.tag.startswith("v") or (
                not word.tag and (mentions.begins_clause(word) or mentions.before(number).endswith(" of "))
            )
            return 0.4 * (is_verb and word in signature.action and number.end - number.start <= _LONGEST_AMOUNT)
        return 0.4 * (word in signature.action and sum(each.required for each in signature.slots) == 1)

    def _choice(self, slot: Slot, option: Mention, label: float) -> float:
        mentions, words = self.mentions, self.mentions.words_in(option)
        if option.unit == ASSIGNED:
            return NAMED
        if bound_of(option, mentions) and not slot.side:  # "at least high"
            return 0
        if label < SURE and not slot.required:
            # "Open the issue list" sets no filter.
            is_verb = mentions.begins_clause(option) and re.match(
                r" (?:the|my|our|an?|all|up)\b", mentions.after(option)
            )
            if is_verb or (words and all(each in self.signature.named_by for each in words)):
                return 0
        if label < SURE and words and all(each.is_function and not each.text.isupper() for each in words):
            return WEAK if option.value == "all" else 0  # "in" is in most sentences
        return WEAK if slot.kind == "boolean" else self._directed(slot, option, label + SURE)

    def _text(self, slot: Slot, option: Mention, label: float) -> float:
        before, after, form = self.mentions.before(option), self.mentions.after(option), option.unit
        if form == DATE:  # how the tool wants a date written is not known, so only the usual way is passed on
            is_taken = slot.name in self.asked or re.fullmatch(r"\d{4}(?:-\d\d-\d\d)?", option.value)
            return self._directed(slot, option, label + SURE) if is_taken else 0
        if form == ASSIGNED or (form == NUMERAL and not before.endswith("#")):
            return label if label >= SURE and not (form == NUMERAL and self._counts_something(option)) else 0
        if slot.kind in ("query", "material") and form != QUOTED:
            return 0
        if slot.kind == "identifier" and form in (NAME, PLACE, LOWER_CASE):
            return label if label >= SURE and " " not in option.value and option.value.isupper() else 0
        if form == LOWER_CASE and slot.name not in self.asked and not _NAMING.search(before):
            is_cued = _FOR.search(before) and slot.role in ("name", "place", "person")
            return WEAK if label >= NAMED or (slot.required and (is_cued or label >= 0.4)) else 0
        if slot.kind == "identifier" and option.value.istitle() and option.value.replace(" ", "").isalpha():
            return label if _CALLED_AN_ID.search(before) else 0  # in quotes too, "Frank" is a name
        if form in (EXAMPLE, NAME) and _VALUE_FOLLOWS.match(after) and (form == EXAMPLE or after[0] == ":"):
            return 0  # it is a label, as "IP address" is before an address
        if form not in (QUOTED, EXAMPLE) and not self._could_be(slot, option):
            return 0
        weight = label + self._fits_role(slot, option)
        return self._directed(slot, option, weight) if weight else self._for_want_of_another(slot, option)

    def _could_be(self, slot: Slot, option: Mention) -> bool:
        if slot.role == "place" and "city" in slot.spoken_name and option.value.lower() in country_names():
            return False
        is_where_one_is = option.unit == PLACE and _AT_PLACE.search(self.mentions.before(option))
        return slot.is_written_like(option.value) and not (slot.role == "person" and is_where_one_is)

    def _fits_role(self, slot: Slot, option: Mention) -> float:
        before, form, words = self.mentions.before(option), option.unit, self.mentions.words_in(option)
        if form == EXAMPLE:
            is_purpose = all(each in self.signature.named_by or each.is_function for each in words)
            return 0 if is_purpose and not slot.required else 0.45
        if slot.kind == "identifier":
            rivals = (each for each in self.signature.slots if each.kind in ("text", "identifier") and each is not slot)
            is_likeliest = form in (CODE, NUMERAL) and (slot.required or not any(rivals))
            return SURE * (is_likeliest and not self.around.is_labelled_otherwise(slot, option))
        if slot.role == "country":
            return 0.7 * (option.value.lower() in country_names())
        if slot.role == "place":  # "in Sales" is no place
            is_named = form == QUOTED or (form == NAME and any(each.is_proper for each in words))
            is_at = is_named and _AT_PLACE.search(before) and not self.around.describes_a_noun(option)
            return 0.6 * (form == PLACE or bool(is_at))
        if slot.role == "author":
            return 0.6 * before.endswith("by ")
        return 0.6 * (slot.role == "name" and bool(_NAMING.search(before)))

    def _for_want_of_another(self, slot: Slot, option: Mention) -> float:
        """A name or a quotation is weak evidence by itself, where the capability cannot do without one."""
        around, before = self.around, self.mentions.before(option)
        if slot.many or option.unit == EXAMPLE or _SPEAKS.match(self.mentions.after(option)):
            return 0
        if around.is_labelled_otherwise(slot, option) or around.describes_a_noun(option) or around.is_referred_to(slot):
            return 0
        if slot.role == "place" and option.unit != QUOTED and not _FOR.search(before):
            return 0
        is_only_name = slot.role == "name" and sum(each.kind == "text" for each in self.signature.slots) == 1
        is_wanted = slot.required or (is_only_name and option.unit in (NAME, QUOTED))
        return self._directed(slot, option, WEAK) if is_wanted else 0

    def _counts_something(self, numeral: Mention) -> bool:
        noun = self.around.noun_after(numeral)
        has_unit = any(each.unit for each in self.mentions.numbers if each.start == numeral.start)
        return has_unit or (noun is not None and noun.text.endswith("s") and not self.around.is_about_the_tool(noun))
