"""Arguments that are a stretch of the request itself: what to search for, and material to work on."""

import itertools
import re
from collections.abc import Callable, Sequence

from agent_reach.router.arguments.claims import Claim
from agent_reach.router.arguments.slots import Signature, Slot
from agent_reach.router.arguments.surroundings import SURE, WEAK
from agent_reach.router.language.cues import with_cues
from agent_reach.router.language.mentions import Mentions
from agent_reach.router.language.mood import is_question
from agent_reach.router.language.spans import Mention, positions
from agent_reach.router.language.words import Word
from agent_reach.shared.text.keywords import CJK

_MAX_KEYWORDS = 4
_ENDINGS = ("please", "pls", "thanks", "thank", "me", "us", "that", "which", "with", "from", "for", "and")
_COLON = re.compile(rf":\s|：|(?<=[{CJK}]):")
_UNQUOTED = re.compile(r"""\A["'“]([^"'“”]+)["'”]\Z""")
_TOPIC = re.compile(
    r"\b(?:about|regarding|mention(?:s|ing)?|contain(?:s|ing)?|matching|related to|named|called|(?P<plain>for|on))\b"
    r"(?: the (?:key)?words?\b)?|关于|有关|包含|含有|带有?|提到|[里中]有|关键[词字][是为]?"
)
_ASKS_TO_SEARCH = re.compile(r"search|find|look|[搜查找]", re.IGNORECASE)


def split_off_material(text: str) -> tuple[str, str] | None:
    """The instruction before a colon, and the material after it."""
    colon = _COLON.search(text, 0, 200)
    material = text[colon.end() :].strip() if colon else ""
    return (text[: colon.start()], _UNQUOTED.sub(r"\1", material)) if colon and material else None


def whole_request(slot: Slot, mentions: Mentions) -> Claim:
    return Claim(Mention(0, len(mentions.text), None), {slot.name: mentions.original.strip()}, SURE)


def query_claim(slot: Slot, mentions: Mentions, signature: Signature, taken: Sequence[Mention]) -> Claim | None:
    """What is left without the asking, the tool's own words and the other arguments, which are at `taken`."""
    covered = positions(with_cues(each, mentions) for each in taken)

    def is_the_tools(word: Word) -> bool:
        return word in signature.described_by or word in slot.named_by

    def is_frame(word: Word) -> bool:
        return word.is_function or word.start in covered or is_the_tools(word)

    words, weight = mentions.words, WEAK
    for cue in sorted(itertools.islice(_TOPIC.finditer(mentions.lower), 8), key=lambda each: bool(each["plain"])):
        leading = [each for each in words if each.end <= cue.start()]
        # In "recipes for two", "for" is part of the query. In "search the wiki for two", it is not.
        if not cue["plain"] or (leading and all(map(is_frame, leading))):
            words, weight = [each for each in words if each.start >= cue.end()], SURE
            break
    if weight == WEAK and is_question(mentions.text):
        takes_it_all = slot.role != "keywords" and (slot.required or len(signature.slots) == 1)
        return whole_request(slot, mentions) if takes_it_all else None
    is_the_only_text = sum(each.kind in ("text", "query") for each in signature.slots) == 1
    if weight == WEAK and not slot.required and not (is_the_only_text and _ASKS_TO_SEARCH.search(mentions.text)):
        return None

    # The "in" of "forklifts in 2030" goes with the other argument.
    leads_to_taken = {
        one.start for one, other in itertools.pairwise(words) if one.is_function and other.start in covered
    }
    runs = itertools.groupby(words, lambda each: each.start in covered or each.start in leads_to_taken)
    stretches = [list(run) for is_taken, run in runs if not is_taken]
    stretches = [each for each in stretches if not all(map(is_frame, each))] or (
        stretches[:1] if weight == SURE else []
    )
    if len(stretches) != 1 or not (words := _trimmed(stretches[0], is_the_tools, after_a_cue=weight == SURE)):
        return None
    last = len(words) - 1
    if slot.role == "keywords" and weight == WEAK and last >= _MAX_KEYWORDS:
        return None
    place = Mention(words[0].start, words[last].end, None)
    while mentions.text[place.end : place.end + 1] in ("+", "#"):  # C++
        place = place._replace(end=place.end + 1)
    if weight == WEAK and mentions.clause_around(words[0]) != mentions.clause_around(words[last]):
        return whole_request(slot, mentions)._replace(weight=WEAK) if slot.required and not taken else None
    return Claim(place, {slot.name: mentions.original[place.start : place.end]}, weight)


def _trimmed(words: list[Word], is_the_tools: Callable[[Word], bool], *, after_a_cue: bool) -> list[Word]:
    """After a cue, small words belong to the query, as in "about sign in". An ending such as "in the wiki" does not."""
    kept = [number for number, each in enumerate(words) if not (each.is_function or is_the_tools(each))]
    if not after_a_cue:
        return words[kept[0] : kept[-1] + 1]
    end = kept[-1] + 1 if kept else 0
    while end < len(words) and not words[end].is_function:
        end += 1
    ending = words[end:]
    is_framing = any(
        each.tag or each.text.lower() in _ENDINGS or (is_the_tools(each) and not each.is_function) for each in ending
    )
    words = words[:end] if is_framing else words
    return words[1:] if words and words[0].text in ("the", "a", "an", "any", "some") else words
