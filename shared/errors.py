"""The exceptions that Agent-Reach raises. A task that fails is not one of them: that is an `Outcome`."""


class ReachError(Exception):
    """The base of our exceptions. The message is one sentence that a person can act on."""


class InvalidInput(ReachError):
    """A request, file or setting is malformed. `field` is its dotted path, where one is to blame."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class TooLarge(InvalidInput):
    """Input is past a stated limit of size or nesting."""


class NotFound(ReachError):
    """No such task, capability, result or dead letter, or it has expired."""


class Conflict(ReachError):
    """The request contradicts what the mesh already holds, such as an idempotency key with another payload."""


class Unavailable(ReachError):
    """Something that we depend on cannot be reached. Trying again later may work."""
