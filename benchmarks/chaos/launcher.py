"""`reach` with one safeguard patched out, which the product itself has no switch for.

python -m benchmarks.chaos.launcher intent run gateway
"""

import sys
from typing import Any
from unittest.mock import AsyncMock, patch

from agent_reach.cli import main
from agent_reach.shared.ledger import Ledger, sweeper

_begin = Ledger.begin


async def _begin_without_intent(ledger: Ledger, task_id: str, **fields: Any) -> Any:
    fields["idempotent"] = True
    return await _begin(ledger, task_id, **fields)


MUTATIONS: dict[str, Any] = {
    "intent": patch.object(Ledger, "begin", _begin_without_intent),
    "sweeper": patch.object(sweeper, "sweep_deadlines", AsyncMock()),
}

if __name__ == "__main__":
    with MUTATIONS[sys.argv.pop(1)]:
        main()
