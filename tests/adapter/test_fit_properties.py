import json
import random
import re

import pytest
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
keys = st.sampled_from(["id", "name", "price", "unit", "columns", "rows", "date", "error", "links", "**", ""]) | texts
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(7**400)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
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
    if isinstance(kept, str) and isinstance(whole, str) and kept != whole:
        # Word for word and in order, with a mark wherever anything is missing.
        return bool(re.fullmatch(".+".join(map(re.escape, re.split(r"\[…\]\s?", kept))), whole, re.DOTALL))
    return type(kept) is type(whole) and kept == whole


def scalars_in(value):
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from scalars_in(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)


def size(value, kinds):
    """How many members its containers of these kinds have, at any depth."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return len(members) * isinstance(value, kinds) + sum(size(each, kinds) for each in members)


def check_honest(out, value):
    """Nothing is altered or invented, and the tag states each kind of thing that is missing."""
    assert out.truncated or out.result == value
    omitted = re.search(r' omitted="([^"]+)"', out.context.partition("\n")[0])
    assert bool(omitted) == out.truncated
    if omitted and omitted[1] in ("all of it", "part") and "\n" not in out.context.removesuffix("\n</tool_result>"):
        return
    assert is_part(out.result, value)
    if omitted and omitted[1] != "part" and not isinstance(value, str):
        assert ("[…]" in json.dumps(out.result, ensure_ascii=False)) <= bool(re.search("parts? of", omitted[1]))
        is_smaller = size(out.result, dict | list) < size(value, dict | list)
        assert is_smaller <= bool(re.search(r"\d+ (of \d+|field|repeated|in other)", omitted[1]))


def record(rng, n, depth):
    """Records as APIs give them: large enough to be cut, with every word and number its own."""

    def word():
        return f"w{rng.getrandbits(40):x}"

    makers = {
        "id": word,
        "price": lambda: rng.randrange(10**6, 10**7) / 8,
        "flag": lambda: rng.choice([True, False, None]),
        "url": lambda: "https://x.example/" + ",".join(word() for _ in range(rng.choice([1, 30]))),
        "text": lambda: " ".join(word() + rng.choice(["", "", ",", ". Then"]) for _ in range(rng.choice([3, 60]))),
        "code": lambda: "".join(f"{' ' * rng.randrange(5)}{word()}();\n" for _ in range(30)),
        "same": lambda: "These very words are said again and again, in every record that has them.",
        "tags": lambda: [word() for _ in range(rng.choice([0, 2, 25]))],
        "rows": lambda: [[word(), rng.randrange(10**6, 10**7)] for _ in range(12)],
        "error": lambda: {"message": word()},
        "next": word,
    }
    if depth:
        makers["items"] = lambda: [record(rng, n, depth - 1) for _ in range(rng.choice([1, 4, 12]))]
        makers["by"] = lambda: {word(): record(rng, n, 0) for _ in range(6)}
        makers["data"] = lambda: record(rng, n + 1, depth - 1)
    return {key: makers[key]() for key in rng.sample(sorted(makers), n)}


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 10])
def test_each_value_shown_is_the_tools_or_marked_as_computed_and_each_omission_is_stated(fitted, seed):
    rng = random.Random(seed)
    for _ in range(40):
        value = record(rng, rng.randint(2, 7), 2)
        said = set(re.findall(r"\bw[0-9a-f]{6,}|\d{6,}\.?\d*", " ".join(scalars_in(value))))
        request = rng.choice(["", "highest price", "total price", "text and url", "code", *sorted(said)[:2]])
        budget = rng.choice([50, 70, 120, 300, 600, 1500])
        out = fitted(value, request, budget=budget)
        check_block(out, budget)
        check_honest(out, value)
        tag, _, body = out.context.partition("\n")
        shown = set(re.findall(r"\bw[0-9a-f]{6,}|(?<!\w)\d{6,}(?:\.\d+)?", body.replace("\\n", " ")))
        assert shown <= said
        assert {each for each in scalars_in(out.result) if each in said} <= shown
        assert set(re.findall(r"(?<!\w)\d{6,}\.\d++(?!…)", re.sub(r'Computed over [^"]*', "", tag))) <= said
        if budget >= 300:
            assert all(out.result[key] == value[key] for key in ("error", "next", "id") if key in value)


@quick
@given(values, texts, budgets, names)
def test_json_is_never_over_budget_nor_invented_nor_cut_in_silence(fitted, value, request_, budget, name):
    out = fitted(json.dumps(value).encode(), request_, budget=budget, capability=name)
    check_block(out, budget)
    check_honest(out, value)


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
