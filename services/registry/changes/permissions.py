"""Who may make which change to the catalog."""

from agent_reach.registry.changes.desired import source_of
from agent_reach.registry.changes.plan import Entries, Plan, entries_of
from agent_reach.shared.auth.access import Access
from agent_reach.shared.contracts.errors import Conflict, Forbidden, InvalidInput
from agent_reach.shared.contracts.messages import CatalogEntry, Registration

_ONLY_FILES = "so only the operator's own catalog files may declare it (reach up --catalog FILE)"


def check_request(registration: Registration, current: Entries, access: Access) -> None:
    """What can be refused before anything is fetched or parsed."""
    caller, source = registration.caller, registration.load
    if source and (registration.capabilities or registration.files or registration.remove):
        raise InvalidInput("An import cannot share a registration with other changes.", field="load")
    only_feedback = (registration.learn or registration.forget) and not (
        registration.capabilities or source or registration.remove
    )
    if not only_feedback:  # who may give feedback depends on the capability
        access.require(caller, "register")
    if registration.files or registration.origin or registration.reembed or registration.disable or registration.enable:
        access.require(caller, "operate")
    if source is None or registration.origin:
        return
    if source.command:
        raise Forbidden(f"The source {source.namespace} starts a process, {_ONLY_FILES}.", field="command")
    held = entries_of(source.namespace, current)
    for name, entry in held.items():
        _check_owner(registration, name, entry, access)
        if entry.origin and not entry.withdrawn:
            message = f"A catalog file lists the source {source.namespace}; change it there, or use another namespace."
            raise Conflict(message, field="namespace")
    stored = source_of(held.values())
    if registration.refresh and not (stored and stored.model_dump() == source.model_dump()):
        raise Conflict(f"The source {source.namespace} has been changed or removed meanwhile.")


def check_plan(registration: Registration, plan: Plan, current: Entries, access: Access) -> None:
    """Raises `Forbidden` unless the caller is an operator, or registers within its grants and touches only its own."""
    for name in plan.declared:
        endpoint = plan.entries[name].capability.endpoint
        if endpoint.operator_only and not (registration.files or registration.origin):
            why = "starts a process" if endpoint.starts_process else "uses the gateway's own disk or Kafka rights"
            raise Forbidden(f"{name} {why}, {_ONLY_FILES}.", field="endpoint")
    caller = registration.caller
    if access.may(caller, "operate"):
        return
    for name in plan.registered:
        if name in caller.ancestors or not access.allows_name(caller, name):
            raise Forbidden(f"The name {name} is outside the grants of {caller.name}.")
    for name in (*plan.removed, *plan.entries):
        if name in current:
            _check_owner(registration, name, current[name], access)
    for name in plan.removed:
        if current[name].disabled:
            raise Forbidden(f"{name} is disabled, so only an operator may remove it.")


def _check_owner(registration: Registration, name: str, entry: CatalogEntry, access: Access) -> None:
    if entry.registrant != registration.caller.name and not access.may(registration.caller, "operate"):
        raise Forbidden(f"{name} was registered by another principal, and only its owner may change it.")
