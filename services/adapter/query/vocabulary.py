"""How people ask, in English and Chinese, for what APIs name in English. Model-written."""

from collections.abc import Iterator

from agent_reach.shared.text.keywords import terms

# The words of a request, then the words of the field names that may answer them.
_SENSES = """
when 何时 什么时候 时间 日期 几点 哪天 time date day: at on time date timestamp datetime
where 哪里 哪儿 地点 位置 location place: place location address city region country url
who whom 谁 作者 author: user author owner creator by login name assignee sender username
why 为什么 原因 reason cause: reason cause error message detail
called named name title 名字 名称 叫 标题 题目: name title subject label login
say says said wrote written text content 内容 正文 说: body text content message comment
about mean describe description explain summary 描述 介绍 简介 含义 说明: description summary overview abstract body
problem issue bug wrong error 问题 错误 故障 报错: issue error problem message
link url website browser web download 链接 网址 网页 下载: url html href link uri homepage
address 地址: address url street
status state pass succeed fail result outcome finish 状态 结果 成功 失败 通过: status state result conclusion success
opened created made filed placed added born 创建 建立 发起 下单 注册: created timestamp opened
updated changed modified edited 更新 修改: updated modified
closed ended finished completed 关闭 结束 完成: closed end finished completed
start begin began leave depart 开始 出发 起飞: start begin departure
arrive deliver 到达 送达: arrival delivery eta
due deadline expire 到期 截止 过期: due deadline expires expiry expiration
from 从 来自 来源: from origin source src sender departure head
to into 到 飞往 发往 目的地: to destination dest dst target recipient arrival base
price cost pay paid spend spent much charge 价格 多少钱 费用 金额 售价 总价: price cost amount total fee
many count quantity number 多少 数量 几个 总数: count total quantity qty number num
id identifier code number 编号 代码 编码 号码: id code number no key
size big large 大小 容量: size bytes length capacity
duration long took 时长 耗时 多久: duration elapsed latency ms seconds
rating rated score 评分 得分 分数 成绩: rating score stars grade
kind type category 类型 种类 类别 分类: type kind category class
mail email contact 邮箱 邮件 联系: email mail contact
phone telephone call contact 电话 手机: phone tel mobile
colour color 颜色: color colour
picture photo image avatar 图片 照片 头像 镜像: image photo avatar thumbnail
commit revision hash 提交: commit sha hash revision
branch 分支: branch ref
repo repository 仓库: repo repository warehouse
org organisation organization company 组织 公司: org organization company
pr: pull
licence license 许可: license licence
file path 文件 路径: file path filename
tag label 标签: tag label
stock inventory available 库存 有货: stock inventory available quantity
weather 天气: weather condition
rain 降水 下雨: rain precipitation
people inhabitants 人口: population
salary earn 工资 薪水: salary pay income
ram 内存: memory mem
late 延误 延迟: delay latency
customer buyer 客户 顾客: customer client buyer
version release 版本: version release
stop cancel abort 取消 停止: cancel stop abort
again retry 重试 重新: retry rerun restart
发货: shipped
用户: user
订单: order
商品 产品: product item
城市: city
国家: country
省: province state
语言: language
评论: comment review
温度 气温: temperature temp
湿度: humidity
风速: wind
距离: distance
震级: magnitude mag
深度: depth
重量: weight
高度 海拔: height elevation altitude
面积: area
年龄: age
销量 销售: sales sold
收入 营收: revenue income
余额: balance
折扣: discount
税: tax
货币 币种: currency
支付 付款: payment
退款: refund
物流 快递 运单: shipping tracking carrier
部门: department
负责人: owner assignee manager
优先级: priority
级别 等级: level severity
端口: port
主机: host
日志: log
事件: event
合并: merge
克隆: clone
里程碑: milestone
运行: run
默认: default
权限: permission role
"""

# Superlatives, whether they ask for the top (+) or the bottom (-), and the fields that they imply.
_TIME = "at on time date timestamp created updated published year"
_EXTREMES = f"""
most highest max maximum top greatest peak 最高 最多 最 +:
least lowest min minimum fewest bottom 最低 最少 -:
largest biggest 最大 +: size amount total area population mag magnitude value bytes count
smallest tiniest 最小 -: size amount total area population mag magnitude value bytes count
strongest 最强 最严重 +: mag magnitude strength intensity power severity speed
weakest mildest 最弱 -: mag magnitude strength intensity power severity speed
longest farthest furthest 最长 最远 最久 +: distance duration length elapsed runtime ms
shortest nearest closest 最短 -: distance duration length elapsed runtime ms
slowest 最慢 +: duration latency elapsed ms seconds
fastest quickest 最快 -: duration latency elapsed ms seconds
priciest costliest expensive 最贵 +: price cost amount total fee
cheapest 最便宜 -: price cost amount total fee
best 最好 最佳 +: rating score stars
worst +: delay latency severity errors
worst 最差 -: rating score stars
popular busiest 最热门 最受欢迎 +: stars stargazers views likes downloads popularity count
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
