"""Tells a request for a person, in English or Chinese, from a text that only mentions one."""

import re

from agent_reach.shared.text.rewriting import plain

_KIND = r"(?:(?:an?|the|your|some|real|live|actual|human|support|service|customer)\ ){0,4}"
# "Someone" or "an agent" is a member of staff only where it is whom one wants to talk to.
_STAFF = rf"{_KIND}(?:humans?(?:\ beings?)?|(?:real|live|actual)\ (?:person|people|agent)|representative|rep|operator)"
_ANYONE = rf"""(?:{_STAFF} | {_KIND}(?:person|agent|advis[eo]r|supervisor|manager|staff|support(?:\ team)?
    |customer\ (?:service|care)) | some(?:one|body)(?:\ real)?)"""
_PASS = r"(?:transfer|connect|escalate|switch|forward|pass|hand|put|route)"
_ENDS = r"""(?=\ ?(?:$|(?:please|pls|plz|now|right|asap|immediately|instead|already|here|about|regarding|because|who
    |that\ can|and|not|thanks|if|to\ (?:help|talk|speak|look|handle|sort|fix))\b))"""
_IN_ENGLISH = re.compile(
    rf"""\b(?: (?:talk|speak|chat)\ (?:to|with)\ {_ANYONE}
      | {_PASS}\ (?:(?:me|us|this|it|the\ (?:call|chat))\ )?(?:(?:over|through|off|in\ touch)\ )?(?:to|with)\ {_ANYONE}
      | (?:want|need|like|(?:get|give|find)(?:\ me)?|reach|contact)\ (?:help\ from\ )?{_STAFF}
      | (?:get|give)\ me\ {_ANYONE} | (?:want|need|like)\ human\ (?:help|support|assistance)
      | is\ there\ {_ANYONE}\ (?:i\ can|to)\ (?:talk|speak|chat)\ (?:to|with)
      | ^{_KIND}(?:{_STAFF}|agent|customer\ service|human\ (?:help|support))(?=\ ?(?:please|pls|plz|now)?$)
    )\b{_ENDS}""",
    re.VERBOSE,
)
# All that may stand between the start of a clause, or a fresh start within it, and the request.
_LEADS_UP = re.compile(
    r"""(?:^|\b(?=i\b|i['’]d|let\ me|please|just|(?:can|could|may)\ (?:i|you|we)\b))
    (?:(?:i|i['’]d|we|you|me|us|let|want|wanna|would|like|need|have|must|demand|prefer|rather|to|be|can|could|may|will
        |please|pls|just|really|still|now|ok|okay|so|and|then|hi|hey|hello|kindly|how\ do|how|is\ it\ possible
        |is\ there\ (?:a|any)\ way)\ )*$""",
    re.VERBOSE,
)
_UNDOES = re.compile(r"(?:n['’]t|\b(?:not|never|dont|(?<!how )do|did|should|when|why|where|that|said))\s*$")

_SEAT = "(?:人工(?:客服|服务|坐席|座席)?|真人(?:客服)?|活人|客服(?:人员)?|坐席)"
_IN_CHINESE = re.compile(
    rf"""(?:(?:转接?|切换?|换成?|接入?|连接?)(?:到|至|给|一?下|个)*{_SEAT}
        (?!智能|[的了过率费是有后]|要多|需要|成本|功能|按钮|失败|人工|客服|服务|坐席|座席|人员)
      | (?:^|(?:找|要|叫|联系|呼叫|请求|来)(?:一?下|个|你们的?)*){_SEAT}(?=[啊呀吧呢吗哦来]*(?:谢谢)?$|帮我|来?处理)
      | [和跟与]{_SEAT}(?:说|聊|沟通|对话|谈)(?!.?[过了的])
      | ^(?:人工|真人){{2,}}$ | ^(?:有没有|有){_SEAT}在?吗?$)""",
    re.VERBOSE,
)
_UNDOES_IN_CHINESE = re.compile(
    r"(?:(?<![能可行])不(?!懂|了|行|对|好|明白|清楚|满意|到)|别|没[必要有说让叫想]|无需|无须|勿|甭|取消|拒绝|已经|刚才|刚刚|昨天|之前|上次"
    r"|为什么|为啥|什么时候|是否).{0,4}$|[不没]$"
)
_RETRACTED = re.compile(
    rf"(?:(?:{_SEAT}|[,.?!。]) ?[就还是先倒]*(?:不用|不必|不要|不需要|算|免)[了啦吧]?"
    r"|[,.?!] ?(?:actually,? )?(?:no(?:,? thanks| thank you| need)?|never ?mind|not (?:now|yet)))\W*$"
)
_CONDITION = re.compile(
    r"\b(?:if(?! possible| you can\b(?!['’]))|unless|otherwise|in case)\b|如果|要是|假如|否则|不然|的话|不行就"
)
_MENTION = re.compile(r"\b(?:humans?|person|representative|operator|agent|someone)\b|人工|真人|客服|坐席")
_PASSED = r"(?:(?:an?|the|this|current)\ ){0,2}(?:customer|user|caller|conversation|chat|session|call|case|request)s?"
_OFFER = re.compile(
    rf"""\b(?:{_PASS}s?|hand(?:off|over)|talk|speak)\ (?:(?:off|over)\ )?(?:{_PASSED}\ )?(?:(?:off|over)\ )?
        (?:to|with)\ (?:{_STAFF}|{_KIND}(?:person|support\ (?:agent|team|staff)))\b(?![\ -](?:resources|readable))
      | \bhuman\ (?:agent\ )?(?:hand[\ -]?(?:off|over)|transfer|escalation)$
      | (?:^|[\ ,。:(]|[把将].{{1,8}}|[时后])转[接交]?[到至给]?(?:人工|真人)(?!智能|率|的|记录|次数)""",
    re.VERBOSE,
)


def asks_for_person(text: str) -> bool:
    """Whether a clause of `text` asks for one now: not in the negative, in the past or on a condition."""
    if _RETRACTED.search(text := plain(text).lower()):
        return False
    for sentence in re.split(r"[.!?;。]", text):
        if not _CONDITION.search(sentence) and any(map(_asks, map(str.strip, re.split(r"[,、:]| - ", sentence)))):
            return True
    return False


def mentions_person(text: str) -> bool:
    return bool(_MENTION.search(plain(text).lower()))


def offers_person(description: str) -> bool:
    """Whether a capability's name or summary says that it passes the caller to a person."""
    return bool(_OFFER.search(plain(description).lower()))


def _asks(clause: str) -> bool:
    for found in _IN_ENGLISH.finditer(clause):
        lead = _LEADS_UP.search(clause[: found.start()])
        if lead and not _UNDOES.search(clause[: lead.start()]):
            return True
    return any(not _UNDOES_IN_CHINESE.search(clause[: found.start()]) for found in _IN_CHINESE.finditer(clause))
