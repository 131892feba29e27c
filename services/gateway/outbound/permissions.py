"""Whether a call may run."""

from typing import Any

from agent_reach.shared.capability import Capability
from agent_reach.shared.outcome import Code, Refusal


def violated_constraint(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    if capability.access != "conditional_write":
        return None
    problem = next(iter(capability.constraints_validator.iter_errors(arguments)), None)
    if problem is None:
        return None
    field = ".".join(map(str, problem.instance_path)) or "the arguments"
    message = f"{capability.name} may run only within its constraints; {field}: {problem.message[:300]}."
    return Refusal.of(Code.CONSTRAINT_VIOLATED, message)
