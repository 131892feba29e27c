"""Which version of a capability a task gets: the one that it pins, else the newest served that accepts it."""

from collections.abc import Awaitable, Callable
from functools import partial

from agent_reach.router.decision import Decision, Route
from agent_reach.router.scope import Scope
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Refusal
from agent_reach.shared.contracts.task import Task


def pinned(scope: Scope, task: Task) -> Capability | Refusal | None:
    """None if the task pins no version, or if no version at all could take it, which routing then reports."""
    entry = scope.catalog.entries.get(task.capability or "")
    if not (task.version and entry and scope.availability.available(entry.capability)):
        return None
    name = entry.capability.name
    served = [each.capability for each in scope.availability.served(name)] or [entry.capability]
    if found := next((each for each in served if each.version == task.version), None):
        return found
    others = ", ".join(each.version or "one with no version" for each in served)
    if entry.at_version(task.version).capability.version == task.version:
        message = f"Version {task.version} of {name} has no provider running. These do: {others}."
        return Refusal.of(Code.UNAVAILABLE, message, retryable=True, capability=name)
    return Refusal.of(Code.UNKNOWN_CAPABILITY, f'{name} has no version "{task.version}"; these are served: {others}.')


async def decide_by_version(
    scope: Scope, pin: Capability | None, decide: Callable[..., Awaitable[Decision]]
) -> Decision:
    """If no version accepts the arguments, the refusal is that of the newest."""
    decision = await decide(load=partial(scope.load, instead=pin))
    verdict = decision.verdict
    if pin or isinstance(verdict, Route) or verdict.error.code not in (Code.MISSING_ARGUMENT, Code.INVALID_ARGUMENT):
        return decision
    for older in scope.availability.served(verdict.capability or "")[1:]:
        again = await decide(load=partial(scope.load, instead=older.capability))
        if isinstance(again.verdict, Route):
            return again
    return decision


def served_as(scope: Scope, capability: Capability) -> str | None:
    """`name@version`, if that is how the providers of this version claim their calls."""
    served = scope.availability.served(capability.name) if capability.version else []
    names = (each.name for each in served if each.capability.version == capability.version)
    return next((name for name in names if name != capability.name), None)
