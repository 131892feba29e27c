"""A model sees only the block, so the block must say when its data is not the tool's own, live answer."""

import json

import pytest

from agent_reach.adapter.fit import fit
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.state.results import PASSAGES
from agent_reach.shared.text.prompt_block import join_contexts
from agent_reach.shared.text.tokens import count_tokens

MORE = "1a2b3c4d5e6f7a8b9c0d1e"  # a token for each character: no handle takes more
RESULTS = {
    "small": (b'{"sky": "clear"}', "application/json"),
    "empty": (b"[]", "application/json"),
    "binary": (b"\x89PNG\0\0\0\1" * 20, "image/png"),
    "records": (json.dumps([{"day": day, "sky": f"sky {day}"} for day in range(400)]).encode(), "application/json"),
    "text": (" ".join(f"Day {day} is clear." for day in range(400)).encode(), "text/plain"),
    "passages": (json.dumps([{"id": "a", "text": "The sky is clear. " * 300, "score": 1}]).encode(), PASSAGES),
}


def outcome_of(kind, source, budget=600):
    body, content_type = RESULTS[kind]
    fitted = fit(
        body,
        content_type=content_type,
        capability="weather.get",
        request="how is the sky",
        arguments={},
        profile=OutputProfile(),
        budget_tokens=budget,
        more=MORE,
        source=source,
    )
    more = MORE if fitted.truncated else None
    return Outcome(task_id="t", capability="weather.get", more=more, source=source, **vars(fitted))


@pytest.mark.parametrize("source", ["stale", "fallback"])
@pytest.mark.parametrize("kind", RESULTS)
def test_the_tag_names_a_stand_in_within_any_budget(kind, source):
    for budget in (50, 55, 70, 120, 600):
        outcome = outcome_of(kind, source, budget)
        tag = outcome.context.partition("\n")[0]
        assert f' source="{source}"' in tag
        assert (MORE in tag) == outcome.truncated
        assert count_tokens(outcome.context) <= budget


@pytest.mark.parametrize("kind", RESULTS)
def test_a_model_is_told_to_say_that_a_stale_result_may_be_out_of_date(kind):
    assert "may be out of date" in outcome_of(kind, "stale").context
    assert "out of date" not in outcome_of(kind, "fallback").context


@pytest.mark.parametrize("source", ["live", "cache"])
def test_other_sources_cost_no_tokens(source):
    assert "source=" not in outcome_of("small", source).context


@pytest.mark.parametrize("budget", [50, 120, 2000])
def test_joined_blocks_keep_their_source(budget):
    joined = join_contexts([outcome_of("records", "stale"), outcome_of("small", "live")], budget_tokens=budget)
    assert ' source="stale"' in joined.partition("\n")[0]
    assert joined.count("source=") == 1
    assert count_tokens(joined) <= budget
