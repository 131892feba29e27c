"""The part of a JSON value that some steps of a ranking keep."""

from collections.abc import Iterable
from typing import Any

from agent_reach.adapter.parse.shape import Key, Series
from agent_reach.adapter.rank.prose import Sentences
from agent_reach.adapter.rank.ranking import Repeat, Step


class Branch(dict[Key, Any]):
    """The kept members of `source`, an object or a list, in the order in which they were chosen."""

    __slots__ = ("source",)

    def __init__(self, source: Any) -> None:
        self.source = source


def select(value: Any, steps: Iterable[Step]) -> Branch:
    root = Branch(value)
    for step in steps:
        for path, chosen in step:
            branch = root
            for key in path[:-1]:
                if key not in branch:
                    branch[key] = Branch(branch.source[key])
                branch = branch[key]
                if type(branch) is not Branch:
                    break  # it is already kept whole
            else:
                _keep(branch, path[-1], chosen)
    return root


def _keep(branch: Branch, key: Key, chosen: Any) -> None:
    if type(chosen) is not Sentences:
        branch[key] = chosen
    elif type(kept := branch.setdefault(key, Sentences(chosen.prose, []))) is Sentences:
        kept.numbers.extend(chosen.numbers)


def as_json(kept: Any) -> Any:
    """The selection in the original's shape and order. A repeated text is left out."""
    if type(kept) is Sentences:
        return kept.excerpt()
    if type(kept) is not Branch:
        return kept
    source = kept.source
    if type(source) is Series:
        return {name: [source[at][name] for at in sorted(map(int, kept))] for name in source[0]}
    if isinstance(source, list):
        return [as_json(kept[at]) for at in sorted(kept) if type(kept[at]) is not Repeat]
    return {key: as_json(kept[key]) for key in source if key in kept and type(kept[key]) is not Repeat}
