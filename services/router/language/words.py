"""A text as words, and which of them say something."""

import re
from typing import NamedTuple

from agent_reach.router.language.spans import LETTER
from agent_reach.shared.caching import word_cache
from agent_reach.shared.text.keywords import CJK, terms
from agent_reach.shared.text.tokens import token_ids

UNSPACED = re.compile(f"[{CJK}]+")

_WORD = re.compile(
    rf"""https?://[^\s<>"'“”，。；！？）{CJK}]*(?:{LETTER}|[/=])
       | [+\#@/]?{LETTER}+(?:[-./:@+%]+{LETTER}+)* | ([{CJK}]+)""",
    re.VERBOSE,
)

# Grammar, courtesies, and the words with which people ask for anything. None of them narrows a request.
_FUNCTION_WORDS = """
    a an the and or but if of to in on at by for from with as into about is are was were be been being am do does did
    done have has had having got i me my we us our you your it its this that these those there here they them their he
    she his her can could would will shall should may might must s t m d ll ve re what which who whom whose how when
    where why while some any all every each also just so than then now currently right actually really again still one
    ones much many something anything kindly please pls plz thanks thank thx hi hello hey ok okay yes sorry oh well
    quick quickly like let lets tell get getting show give find finding look looking up out want wanna need know knowing
    help fetch retrieve provide list check see seeing view display pull bring read search searching lookup locate
    browse obtain return print go try trying use using wondering interested curious calculate compute determine
    information info detail details data result results record records item items available specific specified given
    following based named called titled regarding related possible including hmm um uh huh
    的 地 得 了 着 过 吗 呢 吧 啊 呀 哦 嘛 啦 哈 嗯 我 你 您 咱 请 请问 麻烦 谢谢 多谢 你好 您好 是 有 在 要 想 能 会
    可以 能否 是否 能不能 是不是 有没有 还有 就是 帮 帮忙 给 让 把 来 去 到 查 查查 查一查 查询 查看 查找 查下 看 看看
    看下 看一看 搜 搜下 搜索 搜搜 找 找找 找到 找出 列 列出 列下 拉 发 发给 出 显示 获取 告诉 知道 了解 想要 需要 提供
    算 算算 计算 下 一下 一些 一份 一个 多少 多久 几 几个 所有 全部 现在 目前 当前 情况 信息 详情 数据 内容 结果 列表
    清单 名单 相关 时候 一共 总共 到底 分别 怎么样 怎样 如何 里 里面 还
"""
_FUNCTION = frozenset(_FUNCTION_WORDS.split())
# jieba's parts of speech: particles, prepositions, conjunctions, pronouns, exclamations and adverbs.
_FUNCTION_TAGS = ("u", "p", "c", "y", "r", "e", "o", "d")
_NARROWING = re.compile("[不没未无非别除最仅只]")
PROPER_TAGS = ("nr", "ns", "nt", "nz")


class Word(NamedTuple):
    start: int
    end: int
    text: str
    tag: str  # the part of speech of a Chinese word, and empty for any other
    key: str  # what the forms of one word have in common
    is_function: bool

    @property
    def is_proper(self) -> bool:
        """Whether it looks like a name, however it is capitalised."""
        if self.is_function:
            return False
        if not self.tag:
            return not self.text.endswith(("ally", "ely", "ntly", "usly")) and _is_seldom_lower_case(self.text.lower())
        return len(self.text) > 1 and (self.tag.startswith(PROPER_TAGS) or len(_segments(self.text, False)) > 1)


def words_of(text: str) -> list[Word]:
    """Whole words, addresses and identifiers."""
    found = []
    for match in _WORD.finditer(text):
        start = match.start()
        for word, tag in _segments(match[0]) if match[1] else [(match[0], "")]:
            found.append(Word(start, start := start + len(word), word, tag, *_key_and_function(word, tag)))
    return found


def is_function(word: str) -> bool:
    return word.lower() in _FUNCTION


@word_cache(8192)
def _key_and_function(word: str, tag: str) -> tuple[str, bool]:
    if not tag:
        stems = terms(word.lower()) if word.isalpha() else []
        return stems[0] if len(stems) == 1 else word.lower(), is_function(word) and word not in ("US", "IT")
    if word in _FUNCTION or all(each in _FUNCTION for each, _ in _segments(word, False)):
        return word, True  # jieba may join two of them, as it does 我查
    is_grammar = tag.startswith(_FUNCTION_TAGS) or (tag == "q" and len(word) == 1)
    return word, is_grammar and not _NARROWING.search(word)


@word_cache(4096)
def _segments(chinese: str, guess_new_words: bool = True) -> list[tuple[str, str]]:
    import rjieba  # 32 MB: only a router that meets Chinese pays for it

    return rjieba.tag(chinese, guess_new_words)


@word_cache(8192)
def _is_seldom_lower_case(word: str) -> bool:
    """The tokenizer serves as a dictionary: an ordinary word is one token, and a commoner spelling has a lower id."""
    lower, capitalised = token_ids(f" {word}"), token_ids(f" {word.capitalize()}")
    return len(lower) > 1 or (len(capitalised) == 1 and capitalised < lower)
