"""What a delegated task inherits from its parent, and when it is refused."""

import hashlib

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code, Refusal
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task

#: A child ends this long before its parent, which leaves the parent time to act on a timeout.
MARGIN_S = 0.5


def child_principal(agent: Principal, parent: Call) -> Principal:
    caller = parent.caller
    via = tuple(dict.fromkeys((Principal(name=caller.name, roles=caller.roles), *caller.via)))
    return Principal(name=agent.name, roles=agent.roles, via=via, ancestors=(*caller.ancestors, parent.capability))


def child_id_for(parent_id: str, given: str) -> str:
    """Made from its parent's, so that a provider cannot adopt, and then cancel, a task that is another's."""
    return hashlib.sha256(f"{parent_id} {given}".encode()).hexdigest()[:32]


def child_task(task: Task, child: Principal, parent: Call, *, left_s: float) -> Task:
    def scoped(label: str | None) -> str | None:
        # An agent serves many principals, who may use the same label and must not share what it stands for.
        served = [each.name for each in child.via if each.name != child.name]
        return hashlib.sha256("\n".join([*served, label]).encode()).hexdigest() if label and served else label

    same_principal = child.name == parent.principal  # whose session has been scoped already

    inherited = {
        "timeout_s": min(task.timeout_s or limits.MAX_TIMEOUT_S, max(left_s - MARGIN_S, left_s / 2, 0.001)),
        "session": scoped(task.session) or (parent.session if same_principal else scoped(parent.session)),
        "timezone": task.timezone or parent.timezone,
        "idempotency_key": scoped(task.idempotency_key),
    }
    return task.as_child().model_copy(update=inherited)


def refusal_of(task: Task, child: Principal) -> Refusal | None:
    chain = " → ".join(child.ancestors)
    if task.capability in child.ancestors:
        message = f"{chain} → {task.capability} is a loop: {task.capability} already waits for this task."
    elif len(child.ancestors) > limits.DELEGATION_DEPTH:
        message = f"Delegation stops at a depth of {limits.DELEGATION_DEPTH}, and {chain} has reached it."
    else:
        return None
    return Refusal.of(Code.LOOP_DETECTED, message, capability=task.capability)
