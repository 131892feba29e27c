"""A request cut down to what it asks for, by templates: filler goes, entities stay."""

import re
import unicodedata

from agent_reach.shared.text.keywords import terms

_HEAD_CHARS, _TAIL_CHARS = 700, 300

# Only courtesies. Dropping "can you" or "I want to" as well measured worse: an embedder reads a whole sentence best.
_FILLER = re.compile(
    r"""^(?:hi|hello|hey)(?:\ there)?[,.!] | ^[你您]好[,!。]
      | (?<![^\s,])(?:please|kindly)(?=[,.!?]?(?:\s|$)),?
      | (?<=[\s,])(?:thanks|thank\ you)[.!]?$ | (?<=[\s,。])谢谢你?[。!]?$
      | (?<![^\s,。!])(?:请问|麻烦你?|请?帮[我忙])""",
    re.IGNORECASE | re.VERBOSE,
)

_STOP = """
    a an the and or but if of to in on at by for from with as into about is are was were be been being am do does did
    have has had i me my we our you your it its this that these those there can could would will should may might
    please s t m d ll ve re what which how some any also just so than then
    的 了 吗 呢 吧 啊 呀 哦 嘛 我 你 请 是 什么 怎么 个"""
_ASKING = """tell get show give find look up want need know help fetch retrieve provide
    查询 获取 查一下 看一下 想 要 给 看 帮 有"""
STOP_WORDS = frozenset(_STOP.split())
_STOP_TERMS = frozenset(terms(f"{_STOP} {_ASKING}"))
_PARTICLES = frozenset("的了吗呢吧啊呀哦嘛我你")


def clip(text: str) -> str:
    """The start and the end of a long text, which is where people put what they want done with the rest."""
    return text if len(text) <= _HEAD_CHARS + _TAIL_CHARS else f"{text[:_HEAD_CHARS]} {text[-_TAIL_CHARS:]}"


def plain(text: str) -> str:
    """`text` on one line, in ordinary widths and of bounded length."""
    text = clip(" ".join(unicodedata.normalize("NFKC", clip(text.strip())).split()))
    return text.encode(errors="replace").decode()  # a lone surrogate cannot be written to a trace


def rewrite(text: str) -> str:
    """`plain(text)` without greetings and politeness. A request that is all filler is left whole."""
    text = plain(text)
    rewritten = " ".join(_FILLER.sub(" ", text).split()).lstrip(",.! ")
    return rewritten if any(map(str.isalnum, rewritten)) else text


def is_stop(term: str) -> bool:
    """Whether `term` turns up in requests for any tool. A pair with a particle, such as 天的, is seldom a word."""
    return term in _STOP_TERMS or term[0] in _PARTICLES or term[-1] in _PARTICLES


def keywords(text: str) -> list[str]:
    """The terms of `text` that can tell one capability from another."""
    return [term for term in terms(text) if not is_stop(term)]
