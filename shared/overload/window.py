"""How many new tasks a gateway or a router may let in, given the queueing delay behind it. It does no I/O.

It works as TCP's congestion window does. A task that was let in within the last queueing delay is taken to be still in
a queue, and only `size` such tasks are allowed. So a rising delay slows admission at once. `size` then finds the mesh's
capacity: it grows while the delay is under its target, and shrinks while it is over.
"""

from collections import deque

TARGET_DELAY_S = 0.25
#: The delay is measured, and `size` adjusted, this often.
TICK_S = 0.1
#: A longer delay counts as this one, so that the quietest callers are never shut out altogether.
LONGEST_DELAY_S = 5
FIRST_SIZE, LEAST_SIZE = 32, 16
FAST_GROWTH, SLOW_GROWTH, SHRINKAGE = 1.25, 1.03, 0.93


class Window:
    def __init__(self) -> None:
        self.size: float = FIRST_SIZE
        self._delay_s = 0.0
        self._admitted_at = deque[float]()
        self._most_used = 0  # since the last adjustment

    def take(self, now: float) -> bool:
        """Whether a task may go in now. If so, it is counted."""
        while self._admitted_at and self._admitted_at[0] <= now - self._delay_s - TICK_S:
            self._admitted_at.popleft()
        if has_room := len(self._admitted_at) < self.size:
            self._admitted_at.append(now)
        self._most_used = max(self._most_used, len(self._admitted_at))
        return has_room

    def adjust(self, delay_s: float) -> None:
        """Call this once a tick."""
        if delay_s > TARGET_DELAY_S:
            self.size = max(LEAST_SIZE, self.size * SHRINKAGE)
        elif self._most_used >= self.size:
            self.size *= FAST_GROWTH if delay_s < TARGET_DELAY_S / 2 else SLOW_GROWTH
        elif self.size > max(FIRST_SIZE, 2 * self._most_used):  # room that nothing has tested says nothing of capacity
            self.size *= SHRINKAGE
        self._delay_s, self._most_used = min(delay_s, LONGEST_DELAY_S), 0
