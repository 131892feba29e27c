"""Whether a function's name or summary says that it changes something, judged by its leading verb.

A read that is taken for a write costs a confirmation. A write that is taken for a read runs on "don't cancel it".
So doubt counts as a write.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

#: `may_write` is a word that is as often a noun, or a verb that does not lead.
Effect = Literal["reads", "writes", "may_write"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WRITES = _set("""
    accept activate add adjust amend append approve assign attach ban buy cancel clear close confirm create deactivate
    decline decrement deduct delete deploy deregister destroy disable disconnect dismiss edit enable enqueue enrol
    enroll erase escalate evict flush freeze grant increment insert install invalidate invite kill modify move mute
    notify overwrite pause pay provision publish purge reassign reboot rebook redeem reject remove rename renew reopen
    replace reschedule reserve reset restart restock restore revert revoke rollback save sell send set shutdown submit
    subscribe suspend terminate toggle truncate unassign unblock unfollow unfreeze uninstall unlink unlock unpublish
    unregister unsubscribe update upgrade upload upsert wipe withdraw
""")
_WRITES_OR_NOUNS = _set("""
    archive block book change charge checkout commit deposit dispatch downgrade drop launch lock mark merge migrate
    order patch post purchase push refund register release reply resume schedule share ship sign start stop sync
    transfer trigger void
""")
#: Mostly nouns, and verbs only before an article: "Email the customer".
_WRITES_BEFORE_ARTICLE = _set("bill credit debit email file issue log message place record store text wire")
#: What these do depends on their object: "Make a payment", but "Make a summary".
_LIGHT_VERBS = _set("apply do execute file give handle initiate issue make open perform place process put raise")
_LIGHT_VERBS |= _set("request run take write")
_DEEDS = _set("""
    account appointment booking cancellation charge claim complaint database deployment deposit disk file order payment
    payout purchase refund reservation return ticket trade transaction transfer withdrawal
""")
_PHRASAL = _set("turn-on turn-off switch-on switch-off shut-down roll-back top-up check-in sign-up pay-for reply-to")
_READS = _set("""
    analyse analyze answer browse calculate can check classify compare compute convert count describe detect determine
    display download estimate evaluate explain extract fetch find get has how inspect is judge list load look lookup
    predict preview query quote read recommend report retrieve return search see show suggest sum summarise summarize
    tell track translate validate verify view what when where whether which who why
""")
#: They make a noun of the word before them: "refund status", "book search".
_FACTS = _set("""
    amount author balance calculator count date detail details eligibility estimate eta fee fees finder history id info
    information items limit limits list log logs lookup notes number options policy price progress quote rate rates
    recommendations records report reviews rules search state statistics stats status summary time times title total
    totals tracker tracking
""")
_ARTICLES = _set("a an the this that these those all any each every one some my your its their it them someone")
_PREPOSITIONS = _set("about at between by for from in of on per since to with")
_JOINS = _set("and or then")
_PREAMBLE = re.compile(
    r"(?:(?:an?|the|this)\s+)?(?:(?:function|tool|method|agent|endpoint|api|helper)\s+(?:that|which|will|to|can)?\s*)?"
    r"(?:(?:is\s+)?used?\s+(?:this\s+|it\s+)?(?:\w+\s+)?to\s+|(?:lets|allows|helps)\s+(?:\w+\s+)??(?:you|users?|"
    r"customers?)\s+(?:to\s+)?|(?:try|tries|attempts?)\s+to\s+)?(?:(?:bulk|batch|force|soft|hard|\w{4,}ly)[\s-]+)?"
)
_ARITHMETIC = re.compile(r"adds? (?:up|together|\w and \w\b|(?:the )?(?:two |\d )?(?:numbers|integers|floats|vectors))")
_CONDITIONS = _set("can how if may to whether who")

_ZH_WRITES = (
    "取消|删除|移除|清空|清除|撤销|撤回|作废|注销|创建|新建|新增|添加|增加|加入|插入|写入|录入|保存|修改|更改|更新|变更|编辑|调整|设置|"
    "设为|重置|重命名|替换|更换|提交|发送|发起|发放|推送|上传|导入|启用|禁用|停用|开启|关闭|打开|启动|停止|终止|暂停|重启|恢复|冻结|"
    "解冻|锁定|解锁|绑定|解绑|分配|指派|批准|驳回|拒绝|邀请|封禁|安装|卸载|回滚|扣除|扣减|开具|开通|办理|标记|退订|预定|下架|上架"
)
_ZH_WRITES_OR_NOUNS = (
    "退款|退货|退票|退钱|换货|改签|支付|付款|扣款|缴费|缴纳|转账|汇款|充值|提现|还款|下单|订购|购买|买入|卖出|预订|预约|订票|订阅|"
    "注册|报名|申请|审批|发布|部署|发货|开票|续费|挂失|报销|请假|合并|归档|同步|升级|通知|登记|发邮件|发短信|发消息"
)
_ZH_READS = (
    "查询|查看|查找|查阅|检查|获取|读取|搜索|检索|列出|列举|显示|展示|返回|统计|计算|估算|判断|分析|翻译|"
    "总结|推荐|比较|是否|如何|怎么|相加|查"
)
_ZH_FACTS = (
    "状态|记录|历史|进度|详情|明细|列表|信息|政策|规则|规定|流程|说明|指南|方式|时间|日期|"
    "金额|费用|手续费|额度|结果|数量|单号|查询|统计"
)
_ZH_VERB = re.compile(f"(?P<writes>{_ZH_WRITES})|(?P<may_write>{_ZH_WRITES_OR_NOUNS})|(?P<reads>{_ZH_READS})")
_ZH_JOINED = re.compile(f"(?:并且?|然后|后再?)(?:{_ZH_WRITES}|{_ZH_WRITES_OR_NOUNS})")


def says_it_writes(name: str, summary: str) -> bool:
    """A plain verb in the name is enough. A doubtful one yields to a summary that describes a read."""
    named, summarised = _of_name(name), _of_chinese(summary) or _of_english(summary)
    return "writes" in (named, summarised) or (
        "may_write" in (named, summarised) and "reads" not in (named, summarised)
    )


def _of_name(name: str) -> Effect | None:
    words = [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(".")[2])]
    if words == ["add"]:  # to a cart, or two numbers
        return "may_write"
    if effect := _of_phrase(words):
        # "update_history" may well be a noun; the summary will say.
        return "may_write" if effect == "writes" and words[1:] and words[1] in _FACTS else effect
    later = next((each for each in words[1:] if each in _WRITES or each in _READS), None)  # "github_create_issue"
    return "may_write" if later in _WRITES else None


def _of_english(summary: str) -> Effect | None:
    text = summary.lower().lstrip(" \t*#-[(")
    text = text[found.end() :] if (found := _PREAMBLE.match(text)) else text
    words = re.findall(r"[a-z]+", re.split(r"[.;:(]\s", text)[0])
    if not words:
        return None
    if _ARITHMETIC.match(text):
        return "reads"
    if effect := _of_phrase([_base_form(words[0]), *words[1:]]):
        return effect
    # A summary that is a noun phrase describes a result: "The order with this id".
    return "reads" if summary.lower().split()[0] in _ARTICLES else None


def _base_form(word: str) -> str:
    forms = (word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    known = (
        _WRITES,
        _WRITES_OR_NOUNS,
        _WRITES_BEFORE_ARTICLE,
        _LIGHT_VERBS,
        _READS,
        ("turn", "switch", "shut", "roll"),
    )
    return next((form for form in (word, *forms) if any(form in each for each in known)), word)


def _of_phrase(words: Sequence[str]) -> Effect | None:
    """The effect of the first verb, or of one that is joined to it: "find and delete", "check stock and reserve it"."""
    first = _of_verb(words[0], words[1:]) if words else None
    for at in range(2, len(words)):
        if words[at - 1] in _CONDITIONS:
            break
        if words[at - 1] in _JOINS:
            joined, has_object = _of_verb(_base_form(words[at]), words[at + 1 :]), words[at + 1 : at + 2]
            if joined == "writes" and ((at == 2 and words[at] in _WRITES) or not _ARTICLES.isdisjoint(has_object)):
                return "writes"
    return first


def _of_verb(verb: str, rest: Sequence[str]) -> Effect | None:
    following = rest[0] if rest else ""
    if f"{verb}-{following}" in _PHRASAL:
        return "writes"
    if verb in _READS:
        return "reads"
    has_article = following in _ARTICLES
    thing = list(takewhile(lambda word: word not in _PREPOSITIONS | _JOINS, rest[following == "for" :]))
    if verb in _LIGHT_VERBS and thing and thing[-1] in _DEEDS:
        return "writes" if has_article else "may_write"
    if has_article and (verb in _WRITES_OR_NOUNS or verb in _WRITES_BEFORE_ARTICLE):
        return "writes"
    if verb in _WRITES:
        return None if following in ("of", "since", "about") else "writes"
    if verb in _WRITES_OR_NOUNS:
        # "Books by an author", "Orders placed today", "Transfer fees"
        is_noun = following in _PREPOSITIONS - {"to"} or following.endswith("ed") or not _FACTS.isdisjoint(thing)
        return None if is_noun and verb != "change" else "may_write"
    return None


def _of_chinese(summary: str) -> Effect | None:
    """Chinese puts "by what" and "for whom" first, so the leading verb is the first that is not used as a noun."""
    sentence = re.split(r"[。；;（(]", summary)[0]
    if _ZH_JOINED.search(sentence):
        return "writes"
    for found in _ZH_VERB.finditer(sentence):
        before, after = sentence[: found.start()], re.split(r"[，,：:]", sentence[found.end() :])[0]
        if found["reads"]:
            return "reads"
        if before.endswith(("已", "已经", "未", "待")) or after.startswith("的"):
            continue
        if found["may_write"]:
            if not re.match(f"单|.*(?:{_ZH_FACTS})$|{_ZH_FACTS}", after):
                return "may_write"
        elif not re.match("政策|规则|规定|流程|指南|历史$|日志$" + ("|时间|日期|人|者" if before else ""), after):
            return "writes"
    return None
