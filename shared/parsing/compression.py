"""Decompression that stops at a limit, however much the input would give."""

import mmap
import struct
import zlib
from collections.abc import Iterator
from typing import Literal

import cramjam

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge

Codec = Literal["gzip", "brotli", "zstd", "lz4", "snappy"]

PIECE_BYTES = 64 * limits.KB
MOST_MEMBERS = 10_000  # each costs time, even if it is empty
_GZIP_MAGIC = b"\x1f\x8b"
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


class Inflater:
    """Decodes a stream of gzip or deflate, the latter with or without its zlib header, a piece at a time."""

    def __init__(self) -> None:
        self._member: zlib._Decompress | None = None
        self._unread = b""
        self._members = 0

    @property
    def is_cut_short(self) -> bool:
        return self._member is not None or (not self._members and bool(self._unread))

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Pieces of at most `PIECE_BYTES`, some of them empty. Raises `InvalidInput`."""
        self._unread += data
        while member := self._member or self._next_member():
            try:
                piece = member.decompress(self._unread, PIECE_BYTES)
            except zlib.error as error:
                raise InvalidInput(str(error)) from error
            self._member, self._unread = (None, member.unused_data) if member.eof else (member, member.unconsumed_tail)
            yield piece
            if not self._unread and len(piece) < PIECE_BYTES:
                return

    def _next_member(self) -> "zlib._Decompress | None":
        """Gzip may have several. Whatever else follows the end is padding."""
        head = self._unread[:2]
        if len(head) < 2:
            return None
        if head != _GZIP_MAGIC and self._members:
            self._unread = head
            return None
        self._members += 1
        if self._members > MOST_MEMBERS:
            raise TooLarge(f"It is compressed in more than {MOST_MEMBERS:,} parts.")
        has_header = head == _GZIP_MAGIC or (head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head) % 31 == 0)
        return zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)


def decompressed(codec: Codec, data: bytes, limit: int) -> bytes:
    """Raises `TooLarge` if that is over `limit` bytes, and `InvalidInput` if `data` is damaged."""
    too_large = TooLarge(f"It decompresses to more than {limit:,} bytes.")
    try:
        if codec == "snappy":
            blocks = list(_snappy_blocks(data))
            if sum(map(cramjam.snappy.decompress_raw_len, blocks)) > limit:
                raise too_large
            return b"".join(bytes(cramjam.snappy.decompress_raw(block)) for block in blocks)
        with mmap.mmap(-1, limit + 1) as output:  # only the pages that are written take memory
            if (size := getattr(cramjam, codec).decompress_into(data, output)) > limit:
                raise too_large
            return output[:size]
    except (cramjam.DecompressionError, struct.error) as error:
        if "failed to write whole buffer" in str(error):
            raise too_large from None
        raise InvalidInput(str(error)) from error


def _snappy_blocks(data: bytes) -> Iterator[bytes]:
    """Kafka's Java client writes blocks, each after its length. Other clients write one bare block."""
    if not data.startswith(_XERIAL_MAGIC):
        yield data
        return
    at = _XERIAL_HEADER_BYTES
    while at < len(data):
        (length,) = struct.unpack_from("!I", data, at)
        yield data[at + 4 : (at := at + 4 + length)]
