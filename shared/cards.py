"""A capability's card: the texts by which it is found, and their vector."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from agent_reach.shared.capability import Capability
from agent_reach.shared.embedding import Embedder, Vectors, normalised
from agent_reach.shared.rewrite import keywords
from agent_reach.shared.text import split_name

_STAMP_BYTES = 8


def _views(capability: Capability) -> list[tuple[str, float]]:
    head = f"{split_name(capability.name)}: {capability.summary}"
    examples = capability.examples[:64]
    return [(head, 1.0), (split_name(capability.name), 0.3), *((each, 3 / len(examples)) for each in examples)]


def card_keywords(capability: Capability) -> list[str]:
    return keywords(" ".join(text for text, _ in _views(capability)))


def card_digest(capability: Capability) -> str:
    """Changes when, and only when, the capability has to be embedded again."""
    return hashlib.sha256(json.dumps(_views(capability)).encode()).hexdigest()[:32]


async def embed_capability(embedder: Embedder, capability: Capability) -> bytes:
    """The card's vector, packed for the catalog."""
    views = _views(capability)
    vectors = await embedder.embed([text for text, _ in views])
    vector = normalised(np.array([weight for _, weight in views]) @ vectors)
    return _stamp(embedder.model, capability) + vector.astype("<f2").tobytes()


def is_current(packed: bytes, model: str, capability: Capability) -> bool:
    """Whether `packed` was made by this model from this capability's present text."""
    return packed.startswith(_stamp(model, capability))


def vectors_of(packed: Sequence[bytes]) -> Vectors:
    """One row for each, all being from one model."""
    rows = np.frombuffer(b"".join(packed), "<f2").reshape(len(packed), -1 if packed else 0)
    return rows[:, _STAMP_BYTES // 2 :].astype(np.float32)


def _stamp(model: str, capability: Capability) -> bytes:
    return hashlib.sha256(f"{model} {card_digest(capability)}".encode()).digest()[:_STAMP_BYTES]
