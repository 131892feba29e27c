"""The capability of a collection, described from its contents so that the router sends it the right questions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages.knowledge import NAMESPACE
from agent_reach.shared.knowledge.records import Passage
from agent_reach.shared.text.keywords import CJK, split_name, terms
from agent_reach.shared.text.rewriting import is_stop

_SUMMARY = "Answer a question from the documents of the knowledge base"
_DESCRIPTION = "Searches documents on:"
_SAMPLED = 2000  # passages; a larger collection is described by an even sample
_WORD = re.compile(rf"(?=([{CJK}]{{2}}))|([^\W\d_{CJK}]{{3,30}})")
_QUERY = {"type": "string", "minLength": 1, "description": "The question, or what to look for"}
_DEFAULTS: dict[str, Any] = {
    "kind": "data",
    "parameters": {"type": "object", "properties": {"query": _QUERY}, "required": ["query"]},
    "endpoint": {"type": "knowledge"},
    "policy": {"rate_per_s": 0},  # there is no outside service to spare
}


def capability_for(
    collection: str, passages: Sequence[Passage], *, current: Capability | None, summary: str | None = None
) -> dict[str, Any]:
    """Only generated wording is generated again; anything else in the `current` one is kept."""
    sample = passages[:: len(passages) // _SAMPLED + 1]
    counts = Counter(line for each in sample for line in each.topic.splitlines())
    topics = [topic[:60] for topic, _ in counts.most_common()]
    listed = _listed(topics, 700)
    words = _listed(_common_words(sample), 1700 - len(listed), joint=" ")
    fields = current.as_json() if current else {"name": NAMESPACE + collection, **_DEFAULTS}
    if not current or current.summary.startswith(_SUMMARY):
        fields["summary"] = f"{_SUMMARY} {split_name(collection)}" + (f": {_listed(topics, 160)}" if topics else "")
    if not current or current.description.startswith(_DESCRIPTION):
        fields["description"] = f"{_DESCRIPTION} {'. '.join(filter(None, [listed, words]))}"
    return fields | ({"summary": summary} if summary else {})


def _common_words(passages: Sequence[Passage]) -> Iterable[str]:
    counts = Counter(pair or word for each in passages for pair, word in _WORD.findall(each.text.lower()))
    return (word for word, _ in counts.most_common() if not all(map(is_stop, terms(word)[-1:])))


def _listed(items: Iterable[str], chars: int, *, joint: str = ", ") -> str:
    kept = []
    for item in items:
        if (chars := chars - len(item) - len(joint)) < 0:
            break
        kept.append(item)
    return joint.join(kept)
