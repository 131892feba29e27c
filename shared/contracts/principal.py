"""Who is asking."""

from agent_reach.shared.contracts.outcome import Frozen

#: The name of the operator's own processes and files, and of every caller of a mesh that has no authentication.
LOCAL = "local"


class Principal(Frozen):
    name: str
    roles: tuple[str, ...] = ()
    #: Those on whose behalf it acts. Each must have the right too, so delegating never gains one.
    via: tuple["Principal", ...] = ()
    #: The capabilities that wait on this work. None of them may be given it, or a task could go round for ever.
    ancestors: tuple[str, ...] = ()


OPERATOR = Principal(name=LOCAL)
