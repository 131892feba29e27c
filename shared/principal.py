"""Who is asking."""

from agent_reach.shared.outcome import Frozen

#: The name of the operator's own processes and files, and of every caller of a mesh that has no authentication.
LOCAL = "local"


class Principal(Frozen):
    name: str
    roles: tuple[str, ...] = ()
    #: The agents that passed the work on. Each must have the right too, so delegating never gains one.
    via: tuple["Principal", ...] = ()


OPERATOR = Principal(name=LOCAL)
