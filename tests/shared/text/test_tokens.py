import random

from rs_bpe.bpe import openai

from agent_reach.shared.text.tokens import count_tokens, is_within, shorten


def test_a_long_text_counted_in_pieces_has_the_count_of_the_whole():
    pieces = [
        "word",
        "Word's",
        " ",
        "  ",
        "\n",
        '":"',
        ",",
        ".",
        "12345",
        "汉字",
        "，",
        "。",
        "<p>",
        "é",
        "e\u0301",
        "🦜",
    ]
    text = "".join(random.Random(0).choices(pieces, k=300_000))
    whole = openai.o200k_base().count(text)
    assert count_tokens(text) == whole and is_within(text, whole)
    assert not is_within(text, whole - 1)


def test_counts_are_those_of_o200k():
    assert [count_tokens(text) for text in ("", "hello world", "你好")] == [0, 2, 1]


def test_shorten_marks_the_cut_and_keeps_within_the_limit():
    short = shorten("汉字 and words " * 100, 20)
    assert short.endswith("…")
    assert 17 <= count_tokens(short) <= 20
    assert shorten("as it is", 20) == "as it is"
