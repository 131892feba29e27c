"""A request cut down to what it asks for, by templates: filler goes, entities stay."""

import re
import unicodedata

from agent_reach.shared.text import terms

_HEAD_CHARS, _TAIL_CHARS = 700, 300

_FILLER = re.compile(
    r"""(?<![\w'"“/.@-])(?:
        (?:hi|hello|hey)(?:\ there)?(?=[,.!])
      | (?:can|could|would|will)\ you(?:\ please|\ kindly)?(?:\ (?:help|assist)\ me(?:\ (?:to|with|in))?)?
      | i(?:\ would|['’]d)\ (?:like|love)(?:\ you)?(?:\ to)?
      | i\ (?:want|need)(?:\ you)?\ to
      | i(?:\ am|['’]m|\ was)\ (?:wondering(?:\ if)?|interested\ in|looking\ for)
      | (?:provide|help|assist)\ me\ (?:with|in|to)
      | please | kindly | thanks | thank\ you | for\ me
    )(?![\w'"”/@-])[,!]?
    | 请问 | 麻烦你? | 请?你?帮(?:我|忙) | 能不能 | 可不可以 | 我想要? | 给我 | 一下 | 谢谢你?""",
    re.IGNORECASE | re.VERBOSE,
)

STOP_TERMS = frozenset(
    terms(
        """a an the and or but if of to in on at by for from with as into about is are was were be been being am do does
        did have has had i me my we our you your it its this that these those there can could would will should may
        might please s t m d ll ve re what which how some any also just so than then"""
    )
    + list("的了吗呢吧啊呀哦嘛么我你请是")
)


def clip(text: str) -> str:
    """The start and the end of a long text, which is where people put what they want done with the rest."""
    return text if len(text) <= _HEAD_CHARS + _TAIL_CHARS else f"{text[:_HEAD_CHARS]} {text[-_TAIL_CHARS:]}"


def rewrite(text: str) -> str:
    """`text` without greetings and politeness, and of bounded length. A request that is all filler is left whole."""
    plain = clip(" ".join(unicodedata.normalize("NFKC", clip(text.strip())).split()))
    plain = plain.encode(errors="replace").decode()
    rewritten = " ".join(_FILLER.sub(" ", plain).split()).lstrip(",.! ")
    return rewritten if any(map(str.isalnum, rewritten)) else plain


def keywords(text: str) -> list[str]:
    """The terms of `text` that can tell one capability from another."""
    return [term for term in terms(text) if term not in STOP_TERMS]
