"""How people ask for what results of any kind have, such as a time, an owner or a price. Model-written.

A word that belongs to one subject does not go here. It is matched by its spelling, or through the dictionary.
"""

from collections.abc import Iterator

from agent_reach.shared.text.keywords import terms

# The words of a request, then the words of the field names that may answer them.
_SENSES = """
when 何时 什么时候 时间 日期 几点 哪天 time date day: at on time date timestamp datetime
where 哪里 哪儿 地点 位置 location place: place location address city region country url
who whom 谁 author: user author owner creator by name username
why 为什么 reason cause: reason cause error message detail
called named name title 名字 名称 叫: name title subject label
say says said wrote written text content 内容 说: body text content message
about mean describe description explain summary 描述 介绍 说明: description summary overview abstract body
problem wrong error 问题 报错: error problem message
link url website 链接 网址: url href link uri
address 地址: address url street
status state succeed fail result outcome finish 状态 结果 成功 失败: status state result outcome success
created made added 创建: created timestamp
updated changed modified edited 更新 修改: updated modified
closed ended finished completed 结束 完成: closed end finished completed
start begin began 开始: start begin
due deadline expire 到期 截止 过期: due deadline expires expiry expiration
from 从 来自: from origin source src sender
to into 到: to destination dest dst target recipient
price cost pay paid spend spent much charge 价格 多少钱 费用 金额: price cost amount total fee
many count quantity number 多少 数量 几个: count total quantity qty number num
id identifier code number 编号 代码 号码: id code number no key
size big large 大小: size bytes length capacity
duration long took 时长 多久: duration elapsed latency ms seconds
rating rated score 评分: rating score grade
kind type category 类型: type kind category class
mail email contact 邮箱 联系: email mail contact
phone telephone call contact 电话: phone tel mobile
picture photo image 图片: image photo picture thumbnail
"""

# Superlatives, whether they ask for the top (+) or the bottom (-), and the dimension that the adjective measures.
_TIME = "at on time date timestamp created updated published year"
_EXTREMES = f"""
most highest max maximum top greatest peak 最高 最多 最 +:
least lowest min minimum fewest bottom 最低 最少 -:
largest biggest 最大 +: size amount total area value bytes count
smallest tiniest 最小 -: size amount total area value bytes count
strongest 最强 最严重 +: strength intensity power severity
weakest mildest 最弱 -: strength intensity power severity
longest farthest furthest 最长 最远 最久 +: distance duration length elapsed runtime ms
shortest nearest closest 最短 -: distance duration length elapsed runtime ms
slowest 最慢 +: duration latency elapsed ms seconds
fastest quickest 最快 -: duration latency elapsed ms seconds
priciest costliest expensive 最贵 +: price cost amount total fee
cheapest 最便宜 -: price cost amount total fee
best 最好 最佳 +: rating score
worst +: severity errors
worst 最差 -: rating score
popular busiest 最热门 最受欢迎 +: popularity count
hottest warmest 最热 +: temperature temp
coldest coolest 最冷 -: temperature temp
heaviest 最重 +: weight mass
lightest 最轻 -: weight mass
tallest +: height elevation
deepest 最深 +: depth
shallowest 最浅 -: depth
latest newest recent recently last 最新 最近 最晚 最后 +: {_TIME}
earliest oldest first 最早 最先 第一 -: {_TIME}
oldest 最年长 +: age
youngest 最年轻 -: age
"""

FILLER = frozenset(
    terms(
        "a an the of in on at to for from by with and or is are was were be been am do does did has have had it its "
        "this that these those there what which who whom whose when where why how i me my we our you your he she his "
        "her they their can could would should will please give show tell list find get all any as than "
        "的 了 是 在 吗 呢 什 么 什么 哪 些 哪些 谁 请 多少 这 个 这个"
    )
)
ERROR_TERMS = frozenset(terms("error fail failure exception fatal panic crash"))
NEGATIONS = frozenset(terms("no not never none without cannot nor t out 不 没 无 未 非 否"))


def _rows(table: str) -> Iterator[tuple[list[str], frozenset[str]]]:
    for line in table.strip().splitlines():
        asked, _, named = line.partition(":")
        yield asked.split(), frozenset(terms(named))


#: By stem, or by whole word in Chinese.
SENSES: dict[str, set[str]] = {}
for _words, _named in _rows(_SENSES):
    for _word in _words:
        SENSES.setdefault(terms(_word)[0] if _word.isascii() else _word, set()).update(_named)
#: By whole word.
SUPERLATIVES: dict[str, list[tuple[int, frozenset[str]]]] = {}
for (*_words, _sign), _named in _rows(_EXTREMES):
    for _word in _words:
        SUPERLATIVES.setdefault(_word, []).append((int(_sign + "1"), _named))
TIME_WORDS = frozenset(terms(_TIME))
