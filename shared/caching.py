"""Caches of a function's values that are bounded in bytes. `lru_cache` alone keeps keys of any size."""

import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from cachetools import LRUCache

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_WORD = 64
_ENTRY_CHARS = 200  # what an entry costs besides its key


def word_cache(entries: int) -> Callable[[F], F]:
    """For a function of a word or a name, its first argument. A longer text is worked out each time."""

    def decorate(function: F) -> F:
        cached = lru_cache(entries)(function)

        @wraps(function)
        def call(word: str, *rest: Any, **named: Any) -> Any:
            return (cached if len(word) <= LONGEST_WORD else function)(word, *rest, **named)

        return cast(F, call)

    return decorate


def text_cache(most_chars: int) -> Callable[[F], F]:
    """For a function of texts whose value grows with them. The texts that are kept have `most_chars` between them."""

    def decorate(function: F) -> F:
        cache = LRUCache[object, tuple[Any, int]](most_chars, getsizeof=lambda entry: entry[1])
        lock = threading.Lock()

        @wraps(function)
        def call(*texts: Any) -> Any:
            with lock:
                entry = cache.get(texts)
            if entry is None:
                entry = function(*texts), _chars(texts) + _ENTRY_CHARS
                if entry[1] <= most_chars:
                    with lock:
                        cache[texts] = entry
            return entry[0]

        return cast(F, call)

    return decorate


def _chars(value: object) -> int:
    return sum(map(_chars, value)) if isinstance(value, tuple) else len(value) if isinstance(value, str) else 0
