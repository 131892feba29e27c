"""Where the cards' vectors are searched."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from agent_reach.router.index.entries import Index
from agent_reach.shared.models.embedding import Vectors

Mask = NDArray[np.bool_]


class VectorStore(Protocol):
    async def prepare(self, index: Index) -> None:
        """Get ready to answer for `index`, which replaces the last one."""

    async def cosines(self, index: Index, query: Vectors) -> tuple[Vectors, Mask | None]:
        """One cosine a card, and which of them, if any, are only upper bounds. Raises `Unavailable`."""

    async def exact(self, index: Index, query: Vectors, rows: Sequence[int]) -> Vectors:
        """The cosines of these cards. Raises `Unavailable`."""


class NumpyVectors:
    async def prepare(self, index: Index) -> None:
        await asyncio.to_thread(lambda: index.matrix)

    async def cosines(self, index: Index, query: Vectors) -> tuple[Vectors, Mask | None]:
        # Not `@`: BLAS would spread this over threads that then spin, for a product that takes under a millisecond.
        return np.vecdot(index.matrix, query), None

    async def exact(self, index: Index, query: Vectors, rows: Sequence[int]) -> Vectors:
        return index.matrix[list(rows)] @ query
