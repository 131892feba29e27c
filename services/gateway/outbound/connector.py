"""What any way of calling a tool gives back."""

from dataclasses import dataclass

from agent_reach.shared.outcome import Code


@dataclass(frozen=True, slots=True)
class Raw:
    body: bytes
    content_type: str


@dataclass(frozen=True, slots=True)
class Failure:
    code: Code
    message: str
    sent: bool = True  # False only if the request provably never left
    conclusive: bool = False  # the tool answered, and its answer says whether the call took effect
    transient: bool = False  # the same call might work later
