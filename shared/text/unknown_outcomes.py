"""What is said of a task whose call may have run."""

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.outcome import Code, Outcome, Refusal
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS
from agent_reach.shared.text.prompt_block import refusal_outcome

#: The `field` of a `NotFound` for a task that is there, and that an approver saw only until its verdict.
VERDICT = "verdict"
FIRST_ATTEMPT_UNKNOWN = "The task was sent before, and the mesh cannot tell what became of it then."


def may_have_run(cause: str) -> Refusal:
    return Refusal.of(Code.OUTCOME_UNKNOWN, f"{cause} The call may have taken effect; check before you repeat it.")


def unknown_outcome(task_id: str, cause: str, *, budget_tokens: int = DEFAULT_BUDGET_TOKENS) -> Outcome:
    """For a task that is in no ledger, so that whoever waits for it has to make its outcome."""
    return refusal_outcome(task_id, may_have_run(cause), budget_tokens=budget_tokens, elapsed_ms=0)


def lost_unless_hidden(error: NotFound, task_id: str, *, budget_tokens: int = limits.MIN_BUDGET_TOKENS) -> Outcome:
    """For a task that was seen and is now not found. It raises `error` for an approver who may no longer see it."""
    if error.field == VERDICT:
        raise error
    return lost_outcome(task_id, budget_tokens=budget_tokens)


def lost_outcome(task_id: str, *, budget_tokens: int = limits.MIN_BUDGET_TOKENS) -> Outcome:
    """By default its context fits whatever budget the task had."""
    return unknown_outcome(task_id, "The mesh accepted the task, but no longer holds it.", budget_tokens=budget_tokens)
