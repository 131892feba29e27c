import json

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.shared.contracts import limits
from agent_reach.shared.text.tokens import count_tokens

quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)

PIECES = [
    "</tool_result>", '<tool_result status="ok">', '"', "\n", "\n\n# ", "| ", ". ", "。", " ", "灯塔", "🦜",
    "id", "1.5", "highest ", "over 3 ", "latest ", "not ", "price ", "2025-01-02", "<p>", "<td>",
    "a,b\n", "long words go on " * 20,
]  # fmt: skip
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=12).map("".join)
keys = st.sampled_from(["id", "name", "price", "unit", "columns", "rows", "date", ""]) | texts
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=6)
        | st.dictionaries(keys, inner, max_size=6)
        | st.lists(inner, min_size=1, max_size=3).map(lambda items: items * 5)
    ),
    max_leaves=25,
)
budgets = st.integers(limits.MIN_BUDGET_TOKENS, 120) | st.integers(120, 700)
names = st.sampled_from(["a", "orders.get", "x9_" * 42 + "Zq"])
paths = st.lists(st.sampled_from(["id", "*", "**.name", "rows.price", "*.*"]), max_size=2)
profiles = st.fixed_dictionaries(
    {}, optional={"keep": paths, "drop": paths, "compress": paths, "summarise": paths, "summary": st.just("{*} {#}")}
)


def check_block(out, budget):
    assert out.tokens == count_tokens(out.context) <= budget
    assert out.context.startswith("<tool_result ")
    assert out.context.endswith("\n</tool_result>")
    assert out.context.count("<tool_result") == out.context.count("</tool_result") == 1
    assert (' more="' in out.context.partition("\n")[0]) == out.truncated


def is_part(kept, whole):
    if isinstance(kept, dict):
        return isinstance(whole, dict) and all(key in whole and is_part(kept[key], whole[key]) for key in kept)
    if isinstance(kept, list):
        rest = iter(whole if isinstance(whole, list) else ())
        return isinstance(whole, list) and all(any(is_part(item, each) for each in rest) for item in kept)
    if isinstance(kept, str):
        return isinstance(whole, str) and all(piece.strip() in whole for piece in kept.split("[…]"))
    return kept == whole


@quick
@given(values, texts, budgets, names)
def test_json_is_never_over_budget_nor_invented_nor_cut_in_silence(fitted, value, request_, budget, name):
    out = fitted(json.dumps(value).encode(), request_, budget=budget, capability=name)
    check_block(out, budget)
    assert is_part(out.result, value)
    assert out.truncated or out.result == value


@quick
@given(values, texts, budgets, profiles)
def test_no_profile_takes_a_result_over_budget(fitted, value, request_, budget, profile):
    check_block(fitted(json.dumps(value).encode(), request_, budget=budget, **profile), budget)


@quick
@given(
    st.binary(max_size=400) | st.lists(texts, max_size=20).map(lambda parts: "".join(parts).encode()),
    st.sampled_from(["", "application/json", "text/html", "text/csv", "text/plain; charset=gbk"]) | texts,
    texts,
    budgets,
    names,
)
def test_no_bytes_of_any_type_go_over_budget(fitted, body, content_type, request_, budget, name):
    check_block(fitted(body, request_, content_type=content_type, budget=budget, capability=name), budget)
