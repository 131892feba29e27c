"""Limits what compressed Kafka batches may decompress to. Whoever writes to a topic chooses their codec."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from agent_reach.shared.bus.kafka.internals import wrap_decompressors
from agent_reach.shared.contracts import limits
from agent_reach.shared.parsing.compression import Codec, decompressed

#: For all the batches of one fetch, and so also for a single one.
DECOMPRESSED_BYTES = 32 * limits.MB


@dataclass
class _Room:
    left: int


_room: ContextVar[_Room | None] = ContextVar("decompression_room", default=None)


@contextlib.contextmanager
def limited_decompression() -> Iterator[None]:
    """Past the limit, a fetch inside this block raises `TooLarge`. The program's other consumers are left alone."""
    token = _room.set(_Room(DECOMPRESSED_BYTES))
    try:
        yield
    finally:
        _room.reset(token)


def _limited(codec: Codec, unlimited: Callable[[bytes], bytes]) -> Callable[[bytes], bytes]:
    def decompress(payload: bytes) -> bytes:
        if (room := _room.get()) is None:
            return unlimited(payload)
        batch = decompressed(codec, bytes(payload), room.left)
        room.left -= len(batch)
        return batch

    return decompress


wrap_decompressors(_limited)
