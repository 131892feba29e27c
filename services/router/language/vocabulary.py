"""The words of a name or a description, to look a request's words up in."""

import difflib
from functools import cached_property

from agent_reach.router.language.words import Word
from agent_reach.shared.caching import word_cache
from agent_reach.shared.text.keywords import terms


class Vocabulary:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _terms(self) -> frozenset[str]:
        found = terms(self.text)
        return frozenset(found + [each[:-1] for each in found if len(each) > 5 and each[-1] == "e"])  # "assignee"

    def __contains__(self, word: Word) -> bool:
        """In any of its forms. A Chinese word is looked up by its pairs of characters, so 到期日 has 到期."""
        known = self._terms
        if word.tag:
            return word.text[0] in known and known.issuperset(map(str.__add__, word.text, word.text[1:]))
        return word.key in known or (not word.text.isalpha() and known.issuperset(_parts(word.text)))

    def has_misspelt(self, word: Word) -> bool:
        """Whether `word` is no word, but one slip away from one that is here."""
        spelling = word.text
        if word.tag or len(spelling) < 6 or not (spelling.isalpha() and spelling.islower() and word.is_proper):
            return False
        near = [
            each for each in self.text.lower().split() if each[0] == spelling[0] and abs(len(each) - len(spelling)) < 2
        ]
        return bool(difflib.get_close_matches(spelling, near, 1, 0.82))


@word_cache(1024)
def _parts(word: str) -> list[str]:
    return terms(word) or [word]
