"""A capability's search text: the texts by which it is found, and their vector."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Sequence

import numpy as np

from agent_reach.shared.auth.access import Access
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import CatalogEntry, FeedbackExample
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.models.embedding import Embedder, Vectors, normalised
from agent_reach.shared.parsing.parameters import parameters_of, required_of
from agent_reach.shared.text.keywords import split_name, terms
from agent_reach.shared.text.rewriting import STOP_WORDS

_FINGERPRINT_BYTES = 8
_MAX_CHARS = 700  # of one embedded text
MAX_KEYWORD_CHARS = 2000  # of the prose, and of the parameters
MAX_ENUM_VALUES = 30
_MAX_CLAUSES = 8
_MAX_EXAMPLES = 100
_AT_ONCE = 8  # capabilities: enough to keep an embedder's threads busy, and few enough that no other change waits long
_CLAUSE_END = re.compile(r"(?<=[.!?,;])\s+|(?<=[。！？；])|\n+")


def _prose(capability: Capability) -> str:
    summary, description = capability.summary, capability.description[:MAX_KEYWORD_CHARS].strip()
    return description if description.startswith(summary) else f"{summary}\n{description}".strip()


def _parameter_text(capability: Capability) -> str:
    # In order of name, because a JSON object's own order may not survive storage.
    required = set(required_of(capability.parameters))
    fields = sorted(parameters_of(capability.parameters).items(), key=lambda item: (item[0] not in required, item[0]))
    lines = []
    for name, field in fields[:50]:
        values = " ".join(map(str, field.get("enum", [])[:MAX_ENUM_VALUES]))
        lines.append(f"{split_name(name)}: {str(field.get('description', ''))[:300]} {values}")
    return "; ".join(line.strip(" :") for line in lines)[:MAX_KEYWORD_CHARS]


def _examples(capability: Capability) -> list[str]:
    return [each[:_MAX_CHARS] for each in capability.examples[-_MAX_EXAMPLES:] if each.strip()]


def _weighted_texts(capability: Capability) -> list[tuple[str, float]]:
    """The texts whose weighted mean is the capability's vector.

    Clauses are embedded apart since a request usually asks for one of the things that a description lists. A few
    examples outweigh the description, since they are worded as requests are.
    """
    name, prose = split_name(capability.name), _prose(capability)
    clauses = [each for each in _CLAUSE_END.split(prose) if each.strip()][:_MAX_CLAUSES]
    gist = " ".join(word for word in f"{name} {prose[:_MAX_CHARS]}".split() if word.lower() not in STOP_WORDS)
    texts = [
        (f"{name}: {prose} {_parameter_text(capability)}".strip(), 1.0),
        (gist, 0.7),
        (name, 0.3),
        *((each, 1 / len(clauses)) for each in clauses),
        *((each, 1.2) for each in _examples(capability)),
    ]
    return [(text[:_MAX_CHARS], weight) for text, weight in texts]


def with_feedback(capability: Capability, feedback: Sequence[FeedbackExample]) -> Capability:
    """The capability with its feedback among its examples."""
    if not feedback:
        return capability
    return capability.model_copy(update={"examples": [*capability.examples, *(each.text for each in feedback)]})


def feedback_id_for(query: str) -> str:
    """The same for the same rewritten request, so that feedback which is repeated or corrected replaces itself."""
    return hashlib.sha256(query.casefold().strip(" .?!。").encode()).hexdigest()[:16]


def may_give_feedback(access: Access, caller: Principal, entry: CatalogEntry) -> bool:
    return access.may(caller, "operate") or (entry.registrant == caller.name and access.may(caller, "register"))


def search_terms(capability: Capability) -> list[str]:
    parts = [capability.name, _prose(capability), _parameter_text(capability), *capability.tags, *_examples(capability)]
    return terms("\n".join(parts))


def search_text_digest(capability: Capability) -> str:
    """Changes when, and only when, the capability has to be embedded again."""
    return hashlib.sha256(json.dumps(_weighted_texts(capability)).encode()).hexdigest()[:32]


async def embed_capability(embedder: Embedder, capability: Capability) -> bytes:
    """The capability's vector, packed for the catalog."""
    texts = _weighted_texts(capability)
    vectors = await embedder.embed([text for text, _ in texts])
    vector = normalised(np.array([weight for _, weight in texts]) @ vectors)
    return _fingerprint(embedder.model, capability) + vector.astype("<f2").tobytes()


async def embed_each(embedder: Embedder, capabilities: Sequence[Capability]) -> AsyncIterator[tuple[Capability, bytes]]:
    """Each one with its vector, in order."""
    for start in range(0, len(capabilities), _AT_ONCE):
        some = capabilities[start : start + _AT_ONCE]
        vectors = await asyncio.gather(*(embed_capability(embedder, each) for each in some))
        for pair in zip(some, vectors, strict=True):
            yield pair


def is_current(packed: bytes, model: str, capability: Capability) -> bool:
    """Whether `packed` was made by this model from this capability's present text."""
    return packed.startswith(_fingerprint(model, capability))


def vectors_of(packed: Sequence[bytes]) -> Vectors:
    """One row for each, all being from one model."""
    rows = np.frombuffer(b"".join(packed), "<f2").reshape(len(packed), -1 if packed else 0)
    return rows[:, _FINGERPRINT_BYTES // 2 :].astype(np.float32)


def _fingerprint(model: str, capability: Capability) -> bytes:
    return hashlib.sha256(f"{model} {search_text_digest(capability)}".encode()).digest()[:_FINGERPRINT_BYTES]
