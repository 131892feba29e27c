"""Undoes a response's `Content-Encoding` in small pieces, and waits for memory as its body grows.

httpx decodes each chunk that arrives whole, and a chunk of 2 KB that was compressed twice can hold gigabytes.
"""

import asyncio
from collections.abc import AsyncIterator

import httpx

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.memory import FREE_BYTES, reserve
from agent_reach.shared.parsing.compression import PIECE_BYTES, Codec, Inflater, decompressed

MOST_LAYERS = 4
#: Compressing what is already compressed makes it a little larger.
_LAYER_BYTES = limits.RESULT_BYTES + limits.MB
_STREAMED = ("gzip", "x-gzip", "deflate")
_WHOLE: dict[str, Codec] = {"br": "brotli", "zstd": "zstd"}


def decoded(response: httpx.Response) -> httpx.Response:
    """The response as if it had not been compressed. Reading it may raise `TooLarge`, or an error of httpx."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    named = response.headers.get_list("content-encoding", split_commas=True)
    # Some servers put a charset or "none" there.
    codings = [each for each in map(str.lower, named) if each in _STREAMED or each in _WHOLE]
    response.headers.pop("content-encoding", None)
    response.stream = _Decoded(response.stream, codings)
    return response


class _Decoded(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, codings: list[str]) -> None:
        self._stream, self._codings = stream, codings

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if len(self._codings) > MOST_LAYERS:
            raise httpx.DecodingError(f"it is compressed more than {MOST_LAYERS} times")
        pieces, size = aiter(self._stream), 0
        for coding in reversed(self._codings):
            pieces = _inflated(_limited(pieces)) if coding in _STREAMED else _whole(_WHOLE[coding], _limited(pieces))
        try:
            async for piece in pieces:
                size += len(piece)
                await reserve(min(size, limits.RESULT_BYTES))  # no reader keeps more
                yield piece
        except TooLarge:
            raise
        except InvalidInput as error:
            raise httpx.DecodingError(str(error)) from error

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limited(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A layer can be endless and still decode to nothing, so its own size is limited too."""
    size = 0
    async for piece in pieces:
        if (size := size + len(piece)) > _LAYER_BYTES:
            raise TooLarge("A compressed layer of the body is over the limit.")
        yield piece


async def _inflated(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = Inflater()
    async for compressed in pieces:
        for number, piece in enumerate(inflater.feed(compressed)):
            if piece:
                yield piece
            if number % 16 == 15 or len(compressed) == PIECE_BYTES:
                await asyncio.sleep(0)  # nothing else here waits, so other calls would stand still
    if inflater.is_cut_short:
        raise InvalidInput("its compressed data ends too soon")


async def _whole(codec: Codec, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """These codecs cannot be stopped and resumed, so each try is given more room than the last."""
    compressed = bytearray()
    async for piece in pieces:
        compressed += piece
        await reserve(len(compressed))
    body, room = b"", FREE_BYTES
    while compressed:
        await reserve(room)
        try:
            body, compressed = decompressed(codec, bytes(compressed), room), bytearray()
        except TooLarge:
            if room >= limits.RESULT_BYTES:
                raise
            room *= 4
    for start in range(0, len(body), PIECE_BYTES):
        yield body[start : start + PIECE_BYTES]
