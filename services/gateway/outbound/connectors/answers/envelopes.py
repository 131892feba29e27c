"""Tells an error that came with a successful status from data that merely has a `code` or a `success` field."""

import re
from dataclasses import dataclass
from typing import Any

from agent_reach.gateway.outbound.connectors.answers import field_names as names
from agent_reach.shared.contracts.wire import written

_MOST_FIELDS = 16
_GOOD_CODE = re.compile(r"0+|2\d\d|20{3,5}|ok|succe(ss|eded)\w*|true|none|", re.IGNORECASE)
_BAD_STATE = re.compile(r"err(or)?|fail(ed|ure)?|false", re.IGNORECASE)
_SAYS_SUCCESS = re.compile(
    r"(?<!not )\b(ok|success\w*|succeeded|done|no errors?)\b|(?<![不未没])成功|^正常", re.IGNORECASE
)
_SAYS_BUSY = re.compile(
    r"busy|try again|retry|too many|rate.?limit|timed?.?out|temporar|unavailable|繁忙|稍后|稍候|重试|频繁|超时|限流",
    re.IGNORECASE,
)
_SAYS_FAILURE = re.compile(
    r"(?<!no )error|fail|invalid|illegal|denied|forbidden|unauthori[sz]ed|not.?(found|exist|allowed)|missing|expired|"
    r"exception|exceed|insufficient|unable|cannot|错误|失败|异常|无效|非法|不存在|不足|不能|无法|过期|未登录|未授权|权限|缺少|不正确",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Complaint:
    said: str  # the code and the message
    certain: bool  # if not, the answer is delivered as data, with `said` beside it
    busy: bool = False
    code: str = ""


def complaint_in(value: Any) -> Complaint | None:
    """Only the top of the answer counts: an error further in is something that the tool reports on."""
    if not isinstance(value, dict) or len(value) > _MOST_FIELDS:
        return None
    fields = names.by_folded_name(value)
    flag = next((fields[name] for name in names.FLAGS if name in fields), None)
    if flag is True:
        return None
    error_code, code = _first(fields, names.ERROR_CODES), _first(fields, names.CODES)
    error, message = _first(fields, names.ERROR_MESSAGES), _first(fields, names.MESSAGES)
    error = "" if fields.get("error") is not True and _GOOD_CODE.fullmatch(error) else error
    code, words = error_code or code, " ".join(filter(None, [error, message]))
    busy = bool(_SAYS_BUSY.search(words))
    sounds_bad = busy or bool(_SAYS_FAILURE.search(f"{code} {words}"))
    if flag not in (False, "false") and _SAYS_SUCCESS.search(words) and not sounds_bad:
        return None

    foreign = len(fields.keys() - names.ENVELOPE - ({"id"} if "jsonrpc" in fields else set()))
    has_data = any(fields.get(name) for name in names.PAYLOADS)
    bare = not foreign and not has_data
    wraps = "msg" in fields or any(name in fields for name in names.PAYLOADS)
    bad_code = not _GOOD_CODE.fullmatch(code)
    if flag in (False, "false"):
        certain = bare or (bool(words or code) and foreign <= (3 if error or error_code else 0))
    elif error_code and bad_code:
        certain = foreign <= 1 and not has_data
    elif error:
        certain = bare and (bad_code or not code)
    elif _BAD_STATE.fullmatch(code) and message and not foreign:
        # "failed" is also what a job's status says, when the call that asks for it has worked.
        certain = bare and (code.lower() != "failed" or "data" in fields)
    elif bad_code and message and foreign <= 1 and (_is_number(code) or ("code" in fields and (sounds_bad or wraps))):
        # To many APIs, 1 and 10000 mean success.
        is_usual = (
            _is_number(code) and not re.fullmatch("10*", code) and (wraps or bool(re.match(r"-|[45]\d\d$", code)))
        )
        certain = bare and (sounds_bad or is_usual)
        if not (bare or sounds_bad or is_usual):
            return None
    elif (code == "0" and sounds_bad and bare) or (
        bad_code and _is_number(code) and bare and wraps
    ):  # and to those, 0 means failure
        certain = False
    else:
        return None
    said = f"{words} (code {code})" if words and code else words or (f"code {code}" if code else "no success")
    return Complaint(said, certain and not (names.is_record(value) and "jsonrpc" not in fields), busy, code)


def _first(fields: dict[str, Any], wanted: tuple[str, ...]) -> str:
    given = (fields.get(name) for name in wanted)
    return next((written(each)[:2000] for each in given if each not in (None, "", [], {}) and each is not False), "")


def _is_number(code: str) -> bool:
    return bool(re.fullmatch(r"-?\d+", code))
