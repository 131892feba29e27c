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

PRESUMPTION = "It declares no access and seems to change something, so words reach it only after a confirmation."
REMEDY = 'Declare its access: "read" if it changes nothing, else "conditional_write" or "full".'


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WRITES = _set("""
    abort accept acknowledge activate add adjust allocate amend annul append approve assign attach authorise authorize
    ban buy cancel clear close configure confirm create deactivate decline decommission decrease decrement deduct
    delete demote deny deploy deprovision deregister destroy detach disable discard disconnect dismiss donate edit
    enable enqueue enrol enroll erase escalate evict expire extend flush freeze grant hire increase increment insert
    install invalidate invite kill lend modify move mute notify overwrite pause pay postpone promote provision prune
    publish purge reboot redeem reimburse reinstate reject remove rename renew reopen replace rescind reserve reset
    restock restore retire retract revert revoke rollback save sell send set shutdown submit subscribe suspend
    terminate toggle truncate uncheck update upgrade upload upsert waive wipe withdraw
""")
_WRITES_OR_NOUNS = _set("""
    archive bid block book borrow change charge checkout clone commit copy deposit dispatch downgrade drop follow fork
    forward import join launch leave link lock mark merge migrate order patch pin post purchase push refund register
    release rent reply resume retry scale schedule share ship sign start stop sync transfer trigger void vote
""")
#: Mostly nouns, and verbs only before an article: "Email the customer".
_WRITES_BEFORE_ARTICLE = _set("""
    bill complete credit debit email file flag issue label log lower message place record reduce rotate star store
    switch tag text wire
""")
#: What these do depends on their object: "Make a payment", but "Make a summary".
_LIGHT_VERBS = _set("""
    apply do execute file generate give handle initiate issue make open perform place process put raise request
    resolve run take write
""")
_DEEDS = _set("""
    account alert appointment backup booking cancellation case charge claim complaint coupon database deployment
    deposit directory discount disk file folder incident invoice issue job loan migration order payment payout
    purchase refund reservation return subscription ticket trade transaction transfer voucher withdrawal
""")
#: To "handle" one of these may be just to answer it.
_ENQUIRIES = _set("alert case complaint incident issue ticket")
_PHRASAL = _set("""
    back-up check-in check-out log-out opt-in opt-out pay-for reply-to roll-back shut-down sign-out sign-up switch-off
    switch-on top-up turn-off turn-on
""")
_READS = _set("""
    analyse analyze answer browse calculate can check classify compare compute convert count describe detect determine
    display download estimate evaluate explain extract fetch find get has how inspect is judge list load look lookup
    predict preview query quote read recommend report retrieve return search see show suggest sum summarise summarize
    tell track translate validate verify view what when where whether which who why
""")
#: They make a noun of the word before them: "refund status", "book search".
_FACTS = _set("""
    amount author balance calculator cost costs count date detail details distance eligibility estimate eta fee fees
    finder guide height history id info information instructions items limit limits list log logs lookup notes number
    options policy price progress quote rate rates recommendations records report reviews rules search slip state
    statistics stats status summary terms time times title total totals tracker tracking
""")
_ARTICLES = _set("a an the this that these those all any each every one some my your its their it them someone")
_PREPOSITIONS = _set("about at between by for from in of on per since to with")
_JOINS = _set("and or then")
_PREAMBLE = re.compile(
    r"(?:(?:(?:an?|the|this)\s+)?(?:function|tool|method|agent|endpoint|api|helper)\s+|(?:this|it)\s+)?"
    r"(?:(?:that|which|will|to|can)\s+)?"
    r"(?:(?:is\s+)?used?\s+(?:this\s+|it\s+)?(?:\w+\s+)?to\s+|(?:lets|allows|helps)\s+(?:\w+\s+)??(?:you|users?|"
    r"customers?)\s+(?:to\s+)?|(?:try|tries|attempts?)\s+to\s+)?(?:(?:bulk|batch|force|soft|hard|\w{4,}ly)[\s-]+)?"
)
_ARITHMETIC = re.compile(r"adds? (?:up|together|\w and \w\b|(?:the )?(?:two |\d )?(?:numbers|integers|floats|vectors))")
_CONDITIONS = _set("can how if may to whether who")

_ZH_WRITES = (
    "取消|删除|移除|清空|清除|撤销|撤回|作废|注销|创建|新建|新增|添加|增加|加入|插入|写入|录入|保存|修改|更改|更新|"
    "变更|编辑|调整|设置|设为|重置|重命名|替换|更换|提交|发送|发起|发放|推送|上传|导入|启用|禁用|停用|开启|关闭|"
    "打开|启动|停止|终止|暂停|重启|恢复|冻结|解冻|锁定|解锁|绑定|解绑|分配|指派|批准|驳回|拒绝|邀请|封禁|安装|卸载|"
    "回滚|扣除|扣减|开具|开通|办理|标记|退订|预定|下架|上架|设定|转给|转交|转发|转移|移动|撤单|销户|开户|解除|解约|"
    "终结|下线|上线|授予|吊销|延长|推迟|改为|改成|改地址|改密码|确认收货|开灯|关灯|开门|开发票|生成订单|刪除|創建|"
    "設置|設定|發送|編輯|關閉|啟用|儲存|上傳"
)
_ZH_WRITES_OR_NOUNS = (
    "退款|退货|退票|退钱|换货|改签|支付|付款|扣款|缴费|缴纳|转账|汇款|充值|提现|还款|下单|订购|购买|买入|卖出|预订|"
    "预约|订票|订阅|注册|报名|申请|审批|发布|部署|发货|开票|续费|挂失|报销|请假|合并|归档|同步|升级|通知|登记|"
    "发邮件|发短信|发消息|领取|签到|打卡|投诉|投票|点赞|关注|收藏|续订|续约|赎回|申购|捐款|备份|订机票|订酒店|订餐|"
    "订座|訂購|預訂|預約|轉帳|轉賬"
)
_ZH_READS = (
    "查询|查看|查找|查阅|检查|获取|读取|搜索|检索|列出|列举|显示|展示|返回|统计|计算|估算|判断|分析|翻译|总结|推荐|"
    "比较|是否|如何|怎么|相加|查|回答|解答|解释|介绍|咨询|预测|识别"
)
_ZH_FACTS = (
    "状态|记录|历史|进度|详情|明细|列表|信息|政策|规则|规定|流程|说明|指南|方式|时间|日期|金额|费用|手续费|额度|"
    "结果|数量|单号|查询|统计|余额|地址|问题|条件|标准|利率|狀態|記錄|紀錄|進度"
)
_ZH_VERB = re.compile(f"(?P<writes>{_ZH_WRITES})|(?P<may_write>{_ZH_WRITES_OR_NOUNS})|(?P<reads>{_ZH_READS})")
_ZH_JOINED = re.compile(f"(?:并且?|然后|后再?)(?:{_ZH_WRITES}|{_ZH_WRITES_OR_NOUNS})")


def says_it_writes(name: str, summary: str) -> bool:
    """A plain verb in the name is enough. A doubtful one yields to a summary that describes a read."""
    named, summarised = _of_name(name), _of_chinese(summary) or _of_english(summary)
    return "writes" in (named, summarised) or (
        "may_write" in (named, summarised) and "reads" not in (named, summarised)
    )


def verbs_of(name: str, summary: str) -> list[str]:
    """The words for what a function that writes does: one from its name, and one in each language from its summary."""
    named = [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(".")[2])]
    in_name = [each for known in (_WRITES, _WRITES_OR_NOUNS) for each in named if each in known]
    opening = re.search(r"(?:^|/ ?)([a-z]+) ", _PREAMBLE.sub("", summary.lower(), count=1))
    in_summary = [_base_form(opening[1])] if opening and opening[1] not in _ARTICLES else []
    in_chinese = [each[0] for each in _ZH_VERB.finditer(summary) if not each["reads"]]
    return list(dict.fromkeys(in_name[:1] + in_summary + in_chinese[:1]))


def write_verbs_in(text: str) -> list[str]:
    english = [each for each in re.findall("[a-z]+", text.lower()) if each in _WRITES]
    return list(dict.fromkeys(english + [each[0] for each in _ZH_VERB.finditer(text) if not each["reads"]]))


def _of_name(name: str) -> Effect | None:
    words = [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(".")[2])]
    if words in (["add"], ["add", "numbers"]):  # the summary tells a cart from arithmetic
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
    verbs = (form for form in (word, *forms) if _undoes_or_redoes(form) or any(form in each for each in known))
    return next(verbs, word)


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
    if _undoes_or_redoes(verb):
        return "writes"
    has_article = following in _ARTICLES
    thing = list(takewhile(lambda word: word not in _PREPOSITIONS | _JOINS, rest[following == "for" :]))
    if verb in _LIGHT_VERBS and thing and thing[-1] in (_DEEDS - _ENQUIRIES if verb == "handle" else _DEEDS):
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


def _undoes_or_redoes(verb: str) -> bool:
    """Such as "unpin" and "resend", which are verbs even where their stem may be a noun."""
    return verb[:2] in ("un", "re") and any(verb[2:] in each for each in (_WRITES, _WRITES_OR_NOUNS))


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
