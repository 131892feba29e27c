"""What kind of question a text is, in English or Chinese: about how things work, or about a case of one's own."""

import re
from typing import Literal

Kind = Literal["general", "own", "other"]


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


# A polite request only looks like a question.
_REQUEST = _any_of(
    r"""\b(?:can|could|would|will)\ (?:you|u)\ (?!(?:tell|explain|let\ me\ know)\b)
      | \b(?:can|could|may)\ (?:i|we)\ (?:see|check(?!\ in)|view|look\ (?:at|up))\b
      | (?:能|能否|可以)(?:[帮给替]我|\ |[查看]一?[下查看]|查询)"""
)
_QUESTION = _any_of(
    r"""\? | \b(?:how|why|whether|explain|(?:tell\ me|know|info|information|question)\ (?:about|on|if))\b
      | (?:^|[,.]\ |\b(?:me|know|wondering)\ )(?:what|when|where|which|who)(?:s|se)?\b
      | (?:^|[,.]\ )(?:is|are|was|were|does|did|can|could|may|should|must|will|am)\b
      | (?:^|[,.]\ )(?:do|has|have)\ (?:i|we|you|my|\w+s)\b
      | [吗么呢啥哪谁几] | 怎样 | 如何 | 为何 | 是否 | 能否 | 多[少久长大重远高] | (\w)[不没]\1
      | 没有?$ | 了解 | 咨询"""
)
_RULES = _any_of(
    r"""\b(?:polic(?:y|ies)|rules?|terms|conditions|requirements?|guidelines?|procedures?|handbook|faq)\b
      | 政策 | 规[定则] | 制度 | 条[款件] | 流程 | 须知 | 标准 | 手册"""
)
_GENERAL = _any_of(
    r"""\b(?:(?:can|could|may|should|must)\ (?:i|we|one)|how\ (?:do|does|to|long|often|soon)
        |do\ (?:i|we)\ (?:need|get|have\ to)|allowed|entitled|eligible|possible|usually|normally
        |(?<!me\ )(?<!know\ )if|what\ happens|fees?|costs?|charged?)\b
      | 怎么(?!样) | 如何 | 怎样 | 可以 | 能 | 是否 | 多久 | 多长时间 | 需要 | 一般 | 通常 | 如果
      | 的话 | 收费 | [要会].+吗"""
)
_OWN = _any_of(
    r"""\b(?:my|our|mine|(?:i|we)\ (?:still\ )?(?:have|got)|(?:did|have|am)\ (?:i|we)|yet|today|tomorrow
        |now|currently)\b
      | 我 | 还[有剩] | 了[吗没] | [到在]哪.*了 | [今明昨]天 | 现在 | 目前 | 这个月 | 本月"""
)
_POSSESSIVE = _any_of(r"\b(?:my|our)\b | 我们?的")
_FRAME = _any_of(
    r"""\b(?:how\ (?:long|much|many|often|soon)|when|where|who|why|something|anything|polic(?:y|ies)|rules?)\b
      | 多长时间 | 多[少久长] | 什么时候 | 怎么[办样]? | 如何 | 是否 | 能否 | 能不能 | 可不可以
      | 可以 | 需要 | 一般 | 通常 | 哪[里些儿]? | [谁几] | 政策 | 规[定则] | 了解"""
)
_IDENTIFIER = re.compile(r"[a-z]-?\d{3}|\d{6}", re.IGNORECASE)


def kind_of_question(text: str) -> Kind | None:
    """None unless `text`, which is already rewritten, asks something."""
    if _REQUEST.search(text) or not (_QUESTION.search(text) or _RULES.search(text)):
        return None
    if _IDENTIFIER.search(text):
        return "own"
    if _RULES.search(text):
        return "general"
    if _GENERAL.search(text):
        return "other" if _POSSESSIVE.search(text) else "general"
    return "own" if _OWN.search(text) else "other"


def subject_of(question: str) -> str:
    """`question` without the words that make it one, since its answer will not have them."""
    return _FRAME.sub(" ", question)
