"""Groups the requests that found no route by what they ask for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.text.rewriting import keywords, rewrite

#: The Dice coefficient of two requests' keywords from which they ask for the same thing.
ALIKE = 0.5
EXAMPLES = 5

Letter = dict[str, Any]


def unmet_requests(letters: Iterable[Letter]) -> list[dict[str, Any]]:
    """Takes dead letters in brief, newest first, and gives groups, largest first."""
    groups: dict[str | int, list[Letter]] = defaultdict(list)
    sizes: list[int] = []
    holders: dict[str, list[int]] = defaultdict(list)
    for letter in letters:
        if letter["reason"] not in (Code.NO_MATCH, Code.UNKNOWN_CAPABILITY) or letter["replay_of"]:
            continue
        if letter["capability"]:
            groups[letter["capability"]].append(letter)
            continue
        # A request is compared with each group's first only, so that a chain of near misses cannot join two topics.
        words = _words(letter["text"] or "")
        shared = Counter(group for word in words for group in holders[word])
        likeness, best = max(((2 * n / (len(words) + sizes[each]), each) for each, n in shared.items()), default=(0, 0))
        if likeness < ALIKE:
            best = len(sizes)
            sizes.append(len(words))
            for word in words:
                holders[word].append(best)
        groups[best].append(letter)
    return [_described(group) for group in sorted(groups.values(), key=len, reverse=True)]


def _words(text: str) -> set[str]:
    """Without numbers and ids, which differ between requests for the same thing."""
    return {word for word in keywords(rewrite(text)) if not any(map(str.isdigit, word))} or {text}


def _described(group: list[Letter]) -> dict[str, Any]:
    wordings = Counter(letter["text"] or letter["capability"] for letter in group).most_common(EXAMPLES)
    return {
        "count": len(group),
        "last_at": group[0]["at"],
        "last_task_id": group[0]["task_id"],
        "capability": group[0]["capability"],
        "examples": [{"text": text, "count": count} for text, count in wordings],
    }
