import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.shared.parsing.charsets import detect_charset


@pytest.mark.parametrize("text", ['{"msg":"系统繁忙"}', "朱镕基", "编号,金额\r\n" + "1,2.5\r\n" * 5000], ids=len)
@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk"])
def test_text_is_read_back_from_each_charset(text, charset):
    data = text.encode(charset)

    assert data.decode(detect_charset(data)) == text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text().filter(lambda text: "\0" not in text and not text.startswith("\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert text.encode().decode(detect_charset(text.encode())) == text


@pytest.mark.parametrize(("text", "charset"), [("it’s here", "cp1252"), ("Müller", "cp1252"), ("返品は可能", "cp932")])
def test_another_charset_fails_to_decode_and_is_not_garbled(text, charset):
    data = text.encode(charset)

    with pytest.raises(UnicodeDecodeError):
        data.decode(detect_charset(data))
