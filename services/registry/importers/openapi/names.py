"""A valid, unique name for each operation, which does not depend on the order of the description."""

import hashlib
import re
from collections import Counter

from agent_reach.registry.importers.openapi.description import Operation
from agent_reach.shared.contracts.capability import NAME_PATTERN

_NAME = re.compile(NAME_PATTERN)
_LONGEST = 128
_DIGEST = 8


def names_of(operations: list[Operation], namespace: str) -> list[str]:
    ids = Counter(operation.id for operation in operations)
    own = {each for each, count in ids.items() if each and count == 1 and _NAME.fullmatch(f"{namespace}.{each}")}
    stems = [each.id if each.id in own else _stem(each, shared=ids[each.id] > 1) for each in operations]
    uses = Counter(stems)
    taken = {f"{namespace}.{each}" for each in own}
    repeats: Counter[str] = Counter()
    names = []
    for operation, stem in zip(operations, stems, strict=True):
        name = wanted = f"{namespace}.{stem}"
        if operation.id not in own:
            clashes = uses[stem] > 1 or len(name) > _LONGEST
            while clashes or name in taken:
                repeats[operation.label] += 1
                digest = hashlib.sha256(f"{operation.label} {repeats[operation.label]}".encode()).hexdigest()
                name, clashes = f"{wanted[: _LONGEST - _DIGEST - 1]}_{digest[:_DIGEST]}", False
            taken.add(name)
        names.append(name)
    return names


def _stem(operation: Operation, *, shared: bool) -> str:
    route = _slug(f"{operation.method.lower()} {operation.path}")
    written = _slug(operation.id) if operation.id.isascii() else ""
    if not written:
        return route
    return f"{written}_{route}" if shared else written


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]+", "_", text).strip("_")
