"""Code, diffs and logs are cut to whole lines."""

import pytest

from agent_reach.adapter.sessions.repeats import pieces_of
from agent_reach.shared.contracts.outcome import Outcome

SOURCE = "".join(
    f"def step_{n}(load):\n    # Weigh it. Then stow it. Mind the gap.\n    if load > {n}:\n"
    f"        return stow(load, {n * 3})\n    return None\n\n\n"
    for n in range(200)
)
DIFF = "".join(
    f"diff --git a/bay{n}.c b/bay{n}.c\n--- a/bay{n}.c\n+++ b/bay{n}.c\n@@ -1,21 +1,21 @@\n"
    + " /* Weigh it. Then stow it. */\n" * 20
    + f"-int limit_{n} = 1;\n+int limit_{n} = 2;\n"
    for n in range(60)
)
PAGE_DIFF = "--- a/a.md\n+++ b/a.md\n@@ -1,180 +1,90 @@\n" + "".join(
    f"-Stow {n}. {'Mind the gap. ' * 18}\n ```\n" for n in range(90)
)
LOG = "".join(f"10:{n // 60:02}:{n % 60:02} Crate {n} was refused. Trying again. {'So far ' * 40}\n" for n in range(90))
GUIDE = "# Guide\n\n" + "Some words of advice go here.\n\n" * 2000 + f"```python\n{SOURCE}```\n"


def check_whole_lines(kept, whole):
    """Each run between two marks is a run of the original's lines, and runs come in order with a gap between."""
    at = -1
    for run in kept.removesuffix("[…]").split("[…]\n"):
        if run:
            at = ("\n" + whole).index("\n" + run, at + 1) + len(run)
            assert run.endswith("\n")
    assert kept.startswith("[…]\n") or whole.startswith(kept.partition("[…]")[0])
    assert kept.endswith("[…]") or whole.endswith(kept.rpartition("[…]\n")[2])


@pytest.mark.parametrize("budget", [150, 600])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", [SOURCE, DIFF, PAGE_DIFF, LOG], ids=["source", "diff", "diff of a page", "log"])
def test_lines_are_whole_and_each_gap_is_marked(fitted, text, newline, budget):
    text = text.replace("\n", newline)
    out = fitted(text, "stow 41", budget=budget)
    assert "[…]" in out.result
    assert " lines" in out.context.partition("\n")[0]
    check_whole_lines(out.result, text)
    check_whole_lines(fitted({"content": text}, "stow 41", budget=budget).result["content"], text)


@pytest.mark.parametrize("text", [SOURCE, GUIDE], ids=["file", "fenced"])
def test_the_function_asked_for_is_whole_though_its_lines_occur_elsewhere(fitted, text):
    assert SOURCE.split("\n\n\n")[141] in fitted(text, "what does step_141 do?").result


def test_a_changed_line_comes_with_its_file_and_hunk(fitted):
    kept = fitted(DIFF, "limit_41", budget=250).result
    assert "--- a/bay41.c\n+++ b/bay41.c\n@@ -1,21 +1,21 @@\n" in kept
    assert "-int limit_41 = 1;\n+int limit_41 = 2;\n" in kept


def test_a_profile_compresses_code_to_whole_lines(fitted):
    kept = fitted({"code": SOURCE}, compress={"code": 28}).result["code"]
    assert kept.endswith("\n…")
    assert SOURCE.startswith(kept[:-1])


def test_a_link_in_prose_is_not_split(fitted):
    link = "https://depot.example/get?parts=" + ",".join(f"p{n}" for n in range(130))
    text = "".join(f"Item {n} was noted. " for n in range(400)) + f"The manifest is at {link} for a day."
    assert link in fitted(text, "where is the manifest?").result


def test_code_is_a_repeat_in_a_session_only_if_all_of_it_is_the_same(fitted):
    def digests(text):
        outcome = Outcome(task_id="t", **vars(fitted(text)))
        return {piece.digest for pieces in pieces_of(outcome) for piece in pieces}

    code = SOURCE[:600]
    assert len(digests(code)) == 1
    assert digests(code).isdisjoint(digests(code.replace("        return", "    return", 1)))
