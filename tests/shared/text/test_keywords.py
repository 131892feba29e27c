import math

import numpy as np
import pytest

from agent_reach.shared.text.keywords import BM25, split_name, terms, top


def test_names_and_sentences_meet_in_the_same_terms():
    assert set(terms("listing the orders")) >= set(terms("list_order"))
    assert set(terms("listOrders")) >= set(terms("list orders"))
    assert set(terms("GitHub")) >= set(terms("github"))
    assert split_name("orders.getHTTPStatus_byIDs") == "orders get HTTP Status by IDs"


def test_chinese_gives_characters_and_pairs_and_full_width_letters_are_plain():
    assert terms("查天气ＡＢ１") == ["查", "天", "气", "查天", "天气", "ab1"]


def test_scores_follow_the_bm25_formula():
    index = BM25([["a", "a", "b"], ["b"], []])
    expected = math.log(1 + 2.5 / 1.5) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / (4 / 3)))
    assert index.scores(["a", "a", "unknown"]).tolist() == pytest.approx([expected, 0, 0])


@pytest.mark.parametrize("documents", [[], [[]]])
def test_an_index_without_terms_matches_nothing(documents):
    assert BM25(documents).scores(["a"]).tolist() == [0] * len(documents)


def test_top_is_best_first_and_keeps_the_order_of_ties():
    assert top(np.array([1.0, 3.0, 1.0, 1.0]), 3) == [1, 0, 2]
    assert top(np.array([]), 3) == []
