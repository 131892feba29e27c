"""Whether words ask for an action. A negation, a question, a supposition or a report of the past does not."""

import re

from agent_reach.router.language.vocabulary import Vocabulary
from agent_reach.router.language.words import Word, words_of

_CLAUSE = re.compile(r"(?:[^,;.!?，；。！？\n]|(?<=\w)[.,](?=[a-zA-Z0-9]))+[?？]?")
# A polite request has the form of a question.
_POLITE = re.compile(
    r"^\W*(?:(?:hi|hey|hello|so|and|please)\W+)*(?:(?:can|could|would|will) (?:you|u)|(?:can|could) i (?:get|have))\b"
    r"(?! (?:tell|explain|check|confirm|show|let me know)\b)|(?:能不能|可不可以|能否|可以|能)(?=[帮给替])"
    r"|(?:好吗|好么|行吗|行不行?|可以吗)\W*$",
    re.IGNORECASE,
)
_MOODS = {
    "a negation": r"\b(?:not|never|no need|no longer|dont|without|hold off|stop(?= \w+ing)|refrain|avoid)\b|n['’]t\b"
    r"|^\W*no(?= \w)"
    r"|(?<![是要能可用行会需])不(?![好错了小])|[要用需]不[要用需]着|(?<![特分级类区性识告])别(?![的人名墅])"
    r"|勿|无需|无须|甭|禁止|暂缓",
    "a supposition": r"\b(?:if|unless|suppose|supposing|assuming|in case|imagine|hypothetically|might|maybe|perhaps"
    r"|(?:thinking|thought) (?:of|about)|considering|whether|wonder(?:ing)?|(?:i|we) (?:may|could)"
    r"|(?:before|once) (?:i|we))\b|如果|假如|假设|要是|万一|倘若|若|的话|考虑|可能|也许|犹豫",
    "a question": r"[?？]|^\W*(?:(?:so|and|but)\W+)?(?:is|are|was|were|did|does|has|had|can|could|should|shall|will"
    r"|would|may|am|(?:do|have)(?= (?:i|we|you|they)\b))\b|\b(?:how|why|what|when|who|where|which)\b"
    r"|[吗么呢]|怎[么样]|如何|为[什啥]|什么|啥|是否|能否|(.)不\1|有没有|[了过]没|没有?\W*$|多[少久]|哪|谁",
    "about the past": r"\b(?:already|was|were|has been|have been|had|ago|did)\b"
    r"|已经?|曾经?|刚[才刚]|被|[了过]的|(?<![通超不跳])过(?![期去来户账])"
    r"|(?:昨天|前天|上次|上周|上个?月|之前)(?!的)[^把帮请的]*了|我(?!们?[的想要得需])[^把帮给请的]*了",
}
_PATTERNS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _MOODS.items()}
_RETRACTED = re.compile(
    r"\b(?:never ?mind|don['’]?t(?: do (?:it|that))?|not yet|just kidding)\W*$|算了|先不[要用了]?\W*$", re.I
)
# Before the action's own word, as in "cancel the transfer".
_PUTS_OFF = re.compile(r"cancel|undo|revert|reverse|stop|skip|postpone|remind|取消|撤[销回]|停止|提醒", re.IGNORECASE)
_WANTED = re.compile(r"\b(?:want|need|like|get|have|be|mark|set|as|to)\b", re.IGNORECASE)


def is_question(text: str) -> bool:
    """A polite request, such as "could you find it?", is none."""
    return not _POLITE.search(text) and bool(_PATTERNS["a question"].search(text))


def reason_not_to_act(text: str, action: Vocabulary) -> str | None:
    """What `text` is instead of a request for the action, or None. `action` has the words for it.

    Only the clauses that speak of the action count, so that "cancel it, it never came" is a request.
    """
    if _RETRACTED.search(text):
        return "a negation"
    if _PATTERNS["a supposition"].search(_POLITE.sub("", text)):
        return "a supposition"
    clauses = _CLAUSE.findall(text)
    about_it = [each for each in clauses if _words_for(action, each)]
    reasons = [_mood_of(each, action) for each in about_it or clauses]
    if "a negation" in reasons or not about_it or all(reasons):
        return next(filter(None, reasons), None)
    return None


def _mood_of(clause: str, action: Vocabulary) -> str | None:
    if (request := _POLITE.sub("", clause)) != clause:
        clause = request.rstrip("?？吗么 ")
    if mood := next((name for name, pattern in _PATTERNS.items() if pattern.search(clause)), None):
        return mood
    verb = next(iter(_words_for(action, clause)), None)
    if verb and any(_PUTS_OFF.fullmatch(each.text) and each not in action for each in words_of(clause[: verb.start])):
        return "a negation"
    is_past = verb and verb.text.lower().endswith("ed") and not _WANTED.search(clause, 0, verb.start)
    return "about the past" if is_past else None


def _words_for(action: Vocabulary, clause: str) -> list[Word]:
    return [word for word in words_of(clause) if word in action and not word.is_function and len(word.text) > 1]
