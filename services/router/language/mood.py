"""Whether words ask for an action. A negation, a question, a supposition or a report of the past does not.

The ways of asking are few, and the ways of not asking are endless. So the action's verb must stand in one of the few.
"""

import re
from collections.abc import Collection, Iterator

from agent_reach.router.language.mentions import without_quotations


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


_CLAUSE_BREAK = _any_of(
    r"""[,;.!?](?![a-z0-9]) | [，；。！？：\n] | :\s | \ [-–—]\ | \b(?:because|so|but|since|which|that\ i|then)\b
      | \band\b(?=\ (?!\d)) | 因为 | 所以 | 但是 | 然后"""
)
# A polite request has the form of a question.
_POLITE = _any_of(
    r"""\b(?:(?:can|could|would|will)\ (?:you|u)|(?:can|could|may)\ (?:i|we)\ (?:get|have))\b
        (?!\ (?:tell|explain|check|confirm|show|let\ me\ know)\b)
      | (?:能不能|可不可以|能否|可以|能)(?=[帮给替]) | (?:好吗|好么|行吗|行不行?|可以吗)\W*$"""
)
_COURTESY = _any_of(r"\bif\ (?:possible|you\ (?:can|could|would|don['’]t\ mind))\b|(?:如果)?(?:可以|方便)的话")
_QUESTION = _any_of(
    r"""[?？] | \b(?:how|why|what|when|who|where|which)\b
      | ^\W*(?:is|are|was|were|did|does|has|had|can|could|should|shall|will|would|may|am|(?:do|have)\ (?:i|we|you))\b
      | (?<![那这])[吗么呢] | 怎[么样] | 如何 | 为[什啥] | 啥 | 是否 | 能否 | (\w)不\1 | 有没有 | [了过]没
      | [没不]有?\W*$ | 多[少久长] | 几天 | 哪 | 谁"""
)
_NEGATION = _any_of(
    r"""\b(?:not|never|no|nobody|dont|wont|cannot|against|instead\ of|hold\ off|refrain|avoid)\b | n['’]t\b
      | (?<![是要能可用行会需])不(?![好错了小]) | (?<![特分级类区性识告])别(?![的人名墅])
      | [没未勿甭] | 无[需须] | 禁止"""
)
_SUPPOSITION = _any_of(
    r"""\b(?:if|unless|suppose|supposing|assuming|in\ case|imagine|might|maybe|perhaps|thinking|considering|whether
        |only\ (?:after|when)|once\ (?!more|again)|as\ soon\ as\ (?!possible|you\ can))\b
      | 如果 | 假[如设] | 要是 | 万一 | 倘?若 | 的话 | 考虑 | 可能 | 也许 | 犹豫"""
)
_PAST = _any_of(r"\b(?:already|was|were|been|had|did|got|thanks?|\w+ed)\b | 已 | 曾 | 刚[才刚] | 上次 | 了\W*$")
_RETRACTED = _any_of(
    r"""\b(?:never\ ?mind|don['’]?t(?:\ do\ (?:it|that))?|not\ yet|just\ kidding|(?:wait|actually),?\ no)\W*$
      | 算了 | 先[不别][要用了动]?\W*$"""
)

# All that may stand before the verb of an order, or before its noun in "I want a refund".
_ASKS = r"""(?:(?:hi|hey|hello|ok|okay|yes|please|pls|plz|kindly|just|now|also|immediately|go\ ahead|let['’]?s|help\ me
    |(?:can|could|would|will)\ (?:you|u)(?:\ mind)?|(?:can|could|may)\ (?:i|we)\ (?:get|have)|you\ (?:can|should|may)
    |(?:(?:i|we)(?:\ would|['’]d|\ really|\ just)?\ )?(?:want|wanna|need|like|wish|demand|have\ to|must)(?:\ you)?|to
    |time)\b\W*)*"""
_ORDER = _any_of(rf"\W*(?:(?:\w+\ )?\S*\d\S*\ )?{_ASKS}")
_ORDER_BY_NOUN = _any_of(
    rf"""\W*{_ASKS}(?:(?:get|give|issue|make|process|submit|request|do|start|initiate|file|send|put\ in)\ (?:me\ )?
        (?:(?:an?|my|the)\ )? | (?:an?|my|the)\ )(?:\S+\ ){{0,2}}"""
)
_WANTS_DONE = _any_of(
    r"\W*(?:please\ )?(?:(?:i|we)(?:\ would|['’]d)?\ (?:want|need|like)|have|get|mark|set)\ (?!to\ k).*"
)
_ABOUT_IT = _any_of(
    r"""\w*\ (?:status|policy|fees?|history|reason|progress|rules|deadline|process|options)\b
      | 的?(?:成功|失败|原因|记录|进度|状态|政策|规则|流程|时间|金额是|的|过(?![期去来户账]))
      | .*(?:手续费|费用|要几天)"""
)
_ASKS_ZH = re.compile(
    r"(?<![不没别想])(?<!本来)(?<!原本)(?:想要|要|想|请|需要|帮[我忙]|麻烦你?|申请|那[么就]|直接)(?:[把给].*)?$"
)
_NO_ORDER_ZH = re.compile(
    r"[不别没未勿甭]|无[需须]|禁止|差点|本来|原本|已经?$|曾|刚[才刚]?$|被|上次"
    r"|[天后]再|查|看|提醒|取消|撤[销回]"
)


def is_question(text: str) -> bool:
    """A polite request, such as "could you find it?", is none."""
    return not _POLITE.search(text) and bool(_QUESTION.search(text))


def reason_not_to_act(text: str, verbs: Collection[str]) -> str | None:
    """What `text` is instead of a request for the action that one of `verbs` names. None if it has none of them."""
    text = _COURTESY.sub("", without_quotations(text))
    reasons = [_mood_at(text, start, end, is_plain) for start, end, is_plain in _places(text, verbs)]
    if reasons and _RETRACTED.search(text):
        return "a negation"
    return reasons[0] if reasons and (None not in reasons or reasons[-1] == "a negation") else None


def has_any(text: str, verbs: Collection[str]) -> bool:
    return any(_places(text, verbs))


def mood_of(text: str) -> str | None:
    """For words in which no verb is known. Of several clauses, one that could be an order is enough."""
    text = _COURTESY.sub("", without_quotations(text))
    if is_question(text):
        return "a question"
    if _SUPPOSITION.search(text):
        return "a supposition"
    clauses = [each for each in _CLAUSE_BREAK.split(text) if each.strip()]
    if _RETRACTED.search(text) or any(_NEGATION.match(each.strip().removeprefix("please ")) for each in clauses):
        return "a negation"
    return "a negation" if clauses and all(map(_NEGATION.search, clauses)) else None


def _places(text: str, verbs: Collection[str]) -> Iterator[tuple[int, int, bool]]:
    """Where a verb stands in any form, and whether that is its plain one."""
    for verb in verbs:
        stem = re.escape(verb.removesuffix("e"))
        pattern = (
            rf"(?<![a-z]){stem}(?:e|e?s|\w?ed|\w?ing|l?ations?|ions?|ments?)?(?![a-z])" if verb.isascii() else verb
        )
        for found in re.finditer(pattern, text, re.IGNORECASE):
            yield *found.span(), found[0].lower() == verb


def _mood_at(text: str, start: int, end: int, is_plain: bool) -> str | None:
    """Of the verb at this place."""
    breaks = list(_CLAUSE_BREAK.finditer(text))
    opens = max((each.end() for each in breaks if each.end() <= start), default=0)
    closing = next((each for each in breaks if each.start() >= end), None)
    before, after = text[opens:start], text[end : closing.start() if closing else None]
    sentence = re.split(r"[.!?。！？]\s?", text[:start])[-1] + re.split(r"[.!?。！？](?![a-z0-9])", text[start:])[0]
    clause = text[opens : closing.end() if closing else None]
    if _SUPPOSITION.search(sentence):
        return "a supposition"
    if not _POLITE.search(text[max(opens - 12, 0) : closing.end() if closing else None]) and (
        clause.endswith(("?", "？"))
        or _QUESTION.search(before)
        or (not text[start].isascii() and _QUESTION.search(after))
    ):
        return "a question"
    is_order = (
        _is_english_order(before, text[start:end], is_plain)
        if text[start].isascii()
        else _is_chinese_order(before, after)
    )
    if is_order and not _ABOUT_IT.match(after):
        return None
    if _NEGATION.search(before):
        return "a negation"
    return "about the past" if _PAST.search(clause) else "no request for that"


def _is_english_order(before: str, verb: str, is_plain: bool) -> bool:
    if verb.lower().endswith("ed"):
        return bool(_WANTS_DONE.fullmatch(before)) and not _NEGATION.search(before)
    if verb.lower().endswith("ing"):
        return bool(_ORDER.fullmatch(before)) and before.endswith("mind ")
    return bool(is_plain and _ORDER.fullmatch(before)) or bool(
        _ORDER_BY_NOUN.fullmatch(before) and before.strip().lower() not in ("a", "an", "my", "the")
    )


def _is_chinese_order(before: str, after: str) -> bool:
    if _ASKS_ZH.search(before) and not re.search(r"[不别没]\w?(?:想|要|请|帮我|需要)$|[查看问]", before):
        return True
    is_done = re.match(r"了|.*了\s*$", after) and not re.search("[把帮请]", before)
    return not (is_done or _NO_ORDER_ZH.search(_POLITE.sub("", before)))
