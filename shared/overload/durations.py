"""How long each capability's calls have taken lately, and so how much time one needs if it is to start at all."""

from collections import deque

from cachetools import LRUCache

CALLS_KEPT = 16
CAPABILITIES_KEPT = 4096
#: Whatever a capability's record, a write needs a fifth of its timeout, up to 2 s.
RESERVE_SHARE, RESERVE_S = 0.2, 2
WRITE_MARGIN = 1.25
#: A call that has hardly waited always starts: its caller chose the timeout, and the tool may have become quicker.
MOST_SHARE = 0.8


class CallDurations:
    def __init__(self) -> None:
        self._recent = LRUCache[str, deque[float]](CAPABILITIES_KEPT)

    def note(self, capability: str, took_s: float) -> None:
        self._recent.setdefault(capability, deque(maxlen=CALLS_KEPT)).append(took_s)

    def is_usually_under(self, capability: str, limit_s: float) -> bool:
        """False until there have been enough calls to tell."""
        recent = self._recent.get(capability) or ()
        return len(recent) == CALLS_KEPT and sum(recent) < CALLS_KEPT * limit_s

    def needed_s(self, capability: str, timeout_s: float, *, idempotent: bool) -> float:
        """A read is worth a try if the quickest would end in time. A write that is cut short has an unknown outcome."""
        recent = sorted(self._recent.get(capability) or [0.0])
        if idempotent:
            return min(recent[0], MOST_SHARE * timeout_s)
        slow_s = recent[len(recent) * 3 // 4]
        return min(max(WRITE_MARGIN * slow_s, min(RESERVE_SHARE * timeout_s, RESERVE_S)), MOST_SHARE * timeout_s)


def too_late_for(capability: str) -> str:
    return f"The task waited so long that {capability} could not have answered in time, so it was not called."
