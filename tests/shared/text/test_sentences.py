import pytest

from agent_reach.shared.text.sentences import sentence_ends, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs 1.50. ", 'She said "Go." ', "Did he?"],
        ["Dr. Lee met John B. Smith, e.g. at 9 a.m. today. ", "Then he left."],
        ["他说：“好。”", "然后走了！", "真的？"],
        ["INFO started\n", "ERROR disk full\n\n", "done"],
        [],
    ],
)
def test_the_sentences_join_to_the_text(sentences):
    assert split_sentences("".join(sentences)) == sentences


def test_in_wrapped_text_only_a_blank_line_ends_a_sentence_without_a_stop():
    text = "One sentence\non two lines.\nA heading\n\nThe end"

    assert split_sentences(text, wrapped=True) == ["One sentence\non two lines.\n", "A heading\n\n", "The end"]


def test_a_sentence_may_start_with_an_identifier_if_any_case_is_allowed():
    text = "Takes tar, zip, etc. as input. path is a folder."

    assert next(sentence_ends(text)) == len(text)
    assert next(sentence_ends(text, any_case=True)) == text.index("path")
