import pytest

from agent_reach.adapter.fit import fit
from agent_reach.shared.contracts.outcome import ResponseInfo


@pytest.mark.parametrize(("body", "told"), [(b'{"id": 7}', "id: 7"), (b"", "Done.")])
def test_an_argument_that_may_have_been_ignored_is_named_beside_what_the_write_did(body, told):
    response = ResponseInfo(status=200, undescribed_arguments=["ref"])

    fitted = fit(
        body, content_type="application/json", request="", budget_tokens=600, more="m", wrote=True, response=response
    )

    assert "may have ignored 'ref'" in fitted.context and told in fitted.context
    assert 'may have ignored "ref"' in fitted.summary and told in fitted.summary
