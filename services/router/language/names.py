"""The names of people, companies, places and works in a text."""

import re
from collections.abc import Iterator, Sequence

from agent_reach.router.language.spans import Mention
from agent_reach.router.language.standard_names import place_names
from agent_reach.router.language.words import PROPER_TAGS, Word

#: The `unit` of a name's mention says what is known of it.
PLACE, NAME, LOWER_CASE = "place", "name", "lower case"

_WITHIN_A_NAME = re.compile(r" |(?: (?:&|de|del|la|van|von|der|of|of the) )|['’]|(?<=\b[A-Z][a-z])\. |(?<=\b[A-Z])\. ")
_STATE = re.compile(r", ?[A-Z]{2}\b")
_SENTENCE_START = re.compile(r"(?:^|[.!?\n])\W*$")
# A Chinese company is named by a place or a coinage, then its trade, then its form.
_TRADES = """
    公司 有限 有限公司 股份 集团 控股 实业 企业 中心 工厂 厂 店 商店 商行 超市 酒店 银行 证券 保险 基金 资本 投资
    金融 科技 技术 电子 电器 电气 电力 软件 网络 信息 通信 智能 数码 光电 半导体 商贸 贸易 商务 百货 零售 物流 快递
    运输 航空 航运 食品 饮料 酒业 茶业 餐饮 农业 牧业 医药 药业 医疗 生物 化工 材料 能源 环保 钢铁 五金 机械 设备
    制造 工业 重工 汽车 建筑 建设 建材 工程 地产 置业 物业 装饰 家居 家具 纺织 服饰 服装 包装 印刷 传媒 文化 广告
    设计 教育 咨询 旅游 国际 大学 学院 医院 省 市 区 县 镇
"""
_NAME_ENDINGS = frozenset(_TRADES.split())


def names_in(text: str, words: Sequence[Word]) -> list[Mention]:
    """`words` are those of `text` that may be part of a name. What lies between them is not."""
    found = list(_spaced(text, [each for each in words if not each.tag]))
    runs: list[list[Word]] = []
    for word in (each for each in words if each.tag):
        if runs and runs[-1][-1].end == word.start:
            runs[-1].append(word)
        else:
            runs.append([word])
    return found + [name for run in runs if (name := _chinese(text, run))]


def _spaced(text: str, words: list[Word]) -> Iterator[Mention]:
    """Runs of capitalised words, or of words that are seldom written without a capital."""
    runs: list[list[Word]] = []
    for word in words:
        joined = runs and _WITHIN_A_NAME.fullmatch(text, runs[-1][-1].end, word.start)
        if joined and runs[-1][-1].text[0].isupper() == word.text[0].isupper():
            runs[-1].append(word)
        elif word.text[0].isalpha():
            runs.append([word])
    for run in runs:
        start, end = run[0].start, run[-1].end
        place = text[start:end].lower() in place_names()
        if not run[0].text[0].isupper():
            if place or all(each.is_proper for each in run):
                yield Mention(start, end, text[start:end], PLACE if place else LOWER_CASE)
        elif not _SENTENCE_START.search(text, max(start - 8, 0), start) or place or run[0].is_proper:
            if state := _STATE.match(text, end):
                end, place = state.end(), True
            yield Mention(start, end, text[start:end], PLACE if place else NAME)


def _chinese(text: str, run: list[Word]) -> Mention | None:
    """Nothing shows where a Chinese name ends, so there is none unless the words around it do."""
    length = next((count for count, word in enumerate(run) if count and not _goes_on(run[count - 1], word)), len(run))
    name, rest = run[:length], run[length:]
    has_ending = length > 1 and name[-1].text in _NAME_ENDINGS
    if len(name[0].text) == 1 or name[0].tag[0] not in "nj" or not (name[0].tag.startswith(PROPER_TAGS) or has_ending):
        return None
    if rest and not has_ending and (rest[0].tag[0] == "n" or len(rest[0].text) == 1) and name[0].tag != "ns":
        return None
    start, end = name[0].start, name[-1].end
    if re.match("[a-zA-Z]", text[end : end + 1]) and not has_ending:  # it may go on in letters, as a model's does
        return None
    return Mention(
        start, end, text[start:end], PLACE if name[-1].tag == "ns" or text[end - 1] in "省市区县镇" else NAME
    )


def _goes_on(last: Word, word: Word) -> bool:
    return word.text in _NAME_ENDINGS or (last.tag == "ns" and word.is_proper)
