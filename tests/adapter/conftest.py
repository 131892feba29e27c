import json

import pytest

from agent_reach.adapter.fit import fit
from agent_reach.shared.contracts.output_profile import OutputProfile


@pytest.fixture(scope="session")
def fitted():
    """Fits bytes as they are, a string as plain text, and anything else as JSON."""

    def fitted(body, request="", *, content_type=None, budget=600, capability="shop.look", arguments=None, **profile):
        if content_type is None:
            content_type = "text/plain" if isinstance(body, str) else "application/json"
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).encode()
        return fit(
            body,
            content_type=content_type,
            capability=capability,
            request=request,
            arguments=arguments or {},
            profile=OutputProfile(**profile),
            budget_tokens=budget,
            more="q7Zx0Kf3Vb9LmT2cWy5RdA",
        )

    return fitted
