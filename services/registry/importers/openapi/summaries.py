"""A summary for each operation: what it does and to what, in the words a request would use."""

import html
import re
from collections import Counter

from agent_reach.registry.importers.openapi.description import Operation, as_text
from agent_reach.shared.text.sentences import sentence_ends

_LONGEST = 300
_VERBS = frozenset(
    """accept activate add apply approve archive assign attach cancel check clear close connect copy count create
    deactivate delete describe disable disconnect download edit enable execute export fetch find generate get import
    inspect invite join leave list lookup merge modify move patch post publish put query read refresh register reject
    remove rename replace reset restart restore retrieve revoke run save search send set show start stop submit sync
    test trigger unassign update upload upsert validate verify""".split()  # noqa: SIM905
)
_BY_METHOD = {
    "GET": "get",
    "HEAD": "check",
    "POST": "create",
    "PUT": "update",
    "PATCH": "partially update",
    "DELETE": "delete",
    "OPTIONS": "show the options of",
}
_PLAINER = {"read": "get", "retrieve": "get", "destroy": "delete", "partial update": "partially update"}
_FRAMEWORK_WORDS = re.compile(r"(Using(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS))?(_\d+)?$|Controller")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+|[^\W\x00-\x7f]+")
_PATH_NOISE = re.compile(r"api|rest|json|v[0-9]+|[0-9]+")


def summaries_of(operations: list[Operation]) -> list[str]:
    written = [_written(operation) for operation in operations]
    uses = Counter(written)
    summaries = []
    for operation, (summary, sentence) in zip(operations, written, strict=True):
        # Frameworks copy one description to every method of a resource, so it cannot stand alone.
        is_enough = summary and uses[summary, sentence] == 1
        summaries.append(_joined([summary, "" if is_enough else _composed(operation), sentence]))
    uses_of_summary = Counter(summaries)
    return [
        f"{summary} ({operation.label[:_LONGEST]})" if uses_of_summary[summary] > 1 else summary
        for operation, summary in zip(operations, summaries, strict=True)
    ]


def _written(operation: Operation) -> tuple[str, str]:
    """The author's summary, and the first sentence of the description."""
    summary = _prose(as_text(operation.node.get("summary")))
    if summary.isascii() and " " not in summary:  # a function's name or the path, put there by a generator
        summary = "" if "/" in summary else _sentence(_words(_FRAMEWORK_WORDS.sub("", summary)))
    text = as_text(operation.node.get("description"))
    if not summary and not text:
        text = as_text(operation.path_item.get("summary") or operation.path_item.get("description"))
    paragraphs = re.split(r"\n[ \t\r]*\n", re.sub(r"(?m)^[#>|].*$", "", text[:4000]))
    paragraph = next(filter(None, map(_prose, paragraphs)), "")
    return summary, paragraph[: next(sentence_ends(paragraph, any_case=True))].rstrip()


def _composed(operation: Operation) -> str:
    segments = [each for each in operation.path[:_LONGEST].partition("?")[0].split("/") if each]
    nouns = [word for each in segments if "{" not in each for word in _words(each) if not _PATH_NOISE.fullmatch(word)]
    key = _words(segments[-1]) if segments and segments[-1].startswith("{") else []
    words = _words(_FRAMEWORK_WORDS.sub("", operation.id[:_LONGEST]))
    if len(words) < 2:
        words = words + [noun for noun in nouns if noun not in words]
    verb, rest = _verb_first(words, operation.method, named=bool(operation.id))
    if not verb and (not operation.id or operation.method != "POST"):
        is_collection = operation.method == "GET" and not key and rest and re.search("[^su]s$", rest[-1])
        verb = "list" if is_collection else _BY_METHOD[operation.method]
    by = ["by", *key] if key and "by" not in rest else []
    return _sentence([*verb.split(), *rest, *by]) or operation.label[:_LONGEST]


def _verb_first(words: list[str], method: str, *, named: bool) -> tuple[str, list[str]]:
    """Split off the verb, which ids such as `dcim_sites_list` and `ContainerStart` put last."""
    if words and words[0] in _VERBS and named:
        return (_BY_METHOD[method] if words[0] in ("post", "put", "patch") else words[0]), words[1:]
    for length in (2, 1):
        ending = " ".join(words[-length:])
        if ending in _PLAINER or ending in _VERBS:
            return _PLAINER.get(ending, ending), words[:-length]
    for number, word in enumerate(words):
        if word in _VERBS and (named or method == "POST"):
            return word, words[:number] + words[number + 1 :]
    return "", words


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _sentence(words: list[str]) -> str:
    return " ".join(words).capitalize()


def _prose(markup: str) -> str:
    text = re.sub(r"!?\[([^\[\]]*)\]\([^()]*\)", r"\1", markup[:2000])
    text = html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", " ", text))
    text = " ".join(re.sub(r"`|\*\*", "", text).split())
    return text if len(text) <= _LONGEST else text[:_LONGEST].rsplit(" ", 1)[0]


def _joined(parts: list[str]) -> str:
    """Keep each part that says something new."""
    summary = ""
    for part in parts:
        if not summary:
            summary = part
        elif set(_words(part)) - set(_words(summary)):
            summary += (" " if summary[-1] in ".!?。！？" else ". ") + part
    return summary[: 2 * _LONGEST]
