"""The words of a name or a description, to look a request's words up in."""

import difflib
from functools import cached_property

from agent_reach.router.language.words import Word
from agent_reach.shared.text.keywords import terms


class Vocabulary:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _terms(self) -> frozenset[str]:
        return frozenset(terms(self.text))

    def __contains__(self, word: Word) -> bool:
        """In any of its forms. A Chinese word is looked up by its pairs of characters, so 到期日 has 到期."""
        if word.tag:
            return self._terms.issuperset(map(str.__add__, word.text, word.text[1:])) and word.text[0] in self._terms
        if f"{word.key}e" in self._terms and len(word.key) > 4:  # "assigned" and "assignee"
            return True
        return word.key in self._terms or (not word.text.isalpha() and self._terms.issuperset(terms(word.text) or " "))

    def has_misspelt(self, word: Word) -> bool:
        """Whether `word` is no word, but one slip away from one that is here."""
        spelling = word.text
        if word.tag or len(spelling) < 6 or not (spelling.isalpha() and spelling.islower() and word.is_proper):
            return False
        near = [
            each for each in self.text.lower().split() if each[0] == spelling[0] and abs(len(each) - len(spelling)) < 2
        ]
        return bool(difflib.get_close_matches(spelling, near, 1, 0.82))
