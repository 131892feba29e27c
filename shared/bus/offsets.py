"""Which offsets are safe to commit when records finish out of order."""


class OffsetTracker:
    """One partition's records in flight. Its memory grows with those, not with what finished behind a slow one."""

    def __init__(self) -> None:
        self._running: set[int] = set()
        self._next = 0
        self.committed: int | None = None

    def start(self, offset: int) -> None:
        self._running.add(offset)
        self._next = offset + 1

    def finish(self, offset: int) -> None:
        self._running.discard(offset)

    @property
    def safe(self) -> int:
        """The offset before which every record has finished."""
        return min(self._running, default=self._next)
