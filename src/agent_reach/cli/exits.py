"""Exit codes. Scripts depend on these numbers."""

from enum import IntEnum

from agent_reach.shared.contracts.errors import ReachError, Unavailable


class Exit(IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    NEEDS_INPUT = 3
    NO_ROUTE = 4
    DENIED = 5
    FAILED = 6
    MAY_HAVE_RUN = 7
    OPEN = 8
    UNAVAILABLE = 9
    INTERRUPTED = 130
    PIPE_CLOSED = 141


#: By an outcome's status or a search's decision. Any other, such as one of a later version, is `FAILED`.
_BY_WORD = {
    **dict.fromkeys(("ok", "empty", "route"), Exit.OK),
    **dict.fromkeys(("needs_input", "ambiguous"), Exit.NEEDS_INPUT),
    **dict.fromkeys(("pending", "needs_approval", "needs_answer"), Exit.OPEN),
    "no_route": Exit.NO_ROUTE,
    "denied": Exit.DENIED,
}


def exit_for(status: str) -> Exit:
    return _BY_WORD.get(status, Exit.FAILED)


def exit_for_error(error: ReachError) -> Exit:
    if error.code == "no_outcome":
        return Exit.MAY_HAVE_RUN
    return Exit.UNAVAILABLE if isinstance(error, Unavailable) else Exit.ERROR
