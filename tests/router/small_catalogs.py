"""Catalogs of the size that people start with. The requests are model-written and model-labelled."""

from agent_reach.shared.contracts.capability import Capability


def tool(name, summary, required=None, optional=None, **fields):
    """A parameter is given by its schema, or by its description if it is a string."""
    given = (required or {}) | (optional or {})
    properties = {
        key: {"type": "string", "description": it} if isinstance(it, str) else it for key, it in given.items()
    }
    parameters = {"type": "object", "properties": properties, "required": list(required or {})}
    return Capability(
        name=name, summary=summary, **{"parameters": parameters, "endpoint": {"type": "provider"}} | fields
    )


ORDER_ID = {"type": "string", "pattern": r"^AB\d{6}$", "description": "The order number"}
CURRENCY = {"type": "string", "enum": ["USD", "EUR", "JPY"]}

ENGLISH = [
    (
        tool("orders.get", "Look up an order's status and delivery", {"order_id": ORDER_ID}),
        ["where is order AB123456?", "what is the status of my order", "has order AB000017 been delivered yet"],
    ),
    (
        tool("weather.forecast", "Get the weather forecast for a city", {"city": "The city"}),
        ["what's the weather in Paris", "will it rain in Oslo tomorrow?", "forecast for Tokyo"],
    ),
    (
        tool("text.sentiment", "Judge whether a text is positive or negative", {"text": {"type": "string"}}),
        ["is this review positive or negative: the soup was cold", "what is the sentiment of 'I love it'"],
    ),
    (
        tool(
            "fx.convert",
            "Convert money between currencies",
            {"amount": {"type": "number"}, "from": CURRENCY, "to": CURRENCY},
        ),
        ["convert 100 USD to EUR", "how much is 20 dollars in yen"],
    ),
    (
        tool("stocks.quote", "Get the latest price of a stock", {"symbol": "Ticker symbol"}),
        ["what is the stock price of AAPL", "how are Tesla shares trading"],
    ),
    (
        tool("docs.search", "Search the company handbook and policies", {"query": {"type": "string"}}),
        ["search the handbook for parental leave", "what is the company policy on remote work?"],
    ),
    (tool("calendar.list", "List upcoming meetings"), ["what meetings do I have today", "show my calendar"]),
    (
        tool("flights.search", "Find flights between two airports", {"origin": "Airport", "destination": "Airport"}),
        ["find me a flight from London to Rome", "I need to fly to Berlin on Friday"],
    ),
    (
        tool("users.get", "Fetch a user's profile", {"email": {"type": "string", "format": "email"}}),
        ["show the profile of ana@example.com", "look up user bo@example.com"],
    ),
    (tool("time.now", "Tell the current time"), ["what time is it?", "current time please"]),
]
CHINESE = [
    (
        tool("orders.get", "查询订单的状态和物流信息", {"order_id": ORDER_ID | {"description": "订单号"}}),
        ["查询订单AB123456", "我的订单AB123456到哪了", "帮我看看订单发货了没有", "查一下物流"],
    ),
    (
        tool("weather.forecast", "查询指定城市未来几天的天气预报", {"city": "城市"}),
        ["北京明天天气怎么样", "查一下上海的天气", "天气预报"],
    ),
    (tool("text.translate", "把一段文字翻译成另一种语言"), ["把这句话翻译成英文", "帮我翻译一下早上好"]),
    (tool("fx.rate", "查询两种货币之间的汇率"), ["美元兑人民币的汇率是多少", "今天日元汇率"]),
    (tool("stocks.quote", "获取股票的最新价格和涨跌幅"), ["茅台的股票价格是多少", "看看腾讯股票今天涨了没"]),
    (tool("trains.search", "搜索两地之间的火车票和高铁班次"), ["明天去南京的火车票", "北京到上海的高铁有哪些"]),
    (tool("leave.balance", "查看员工剩余的年假天数"), ["我还剩几天年假", "查询年假余额"]),
    (tool("rooms.free", "查找空闲的会议室"), ["下午有空的会议室吗", "找一间会议室"]),
    (tool("recipes.search", "按菜名搜索菜谱和做法"), ["红烧肉的做法", "有没有鱼香肉丝的菜谱"]),
    (tool("news.top", "获取今日头条新闻"), ["今天有什么新闻", "给我看看头条"]),
]
NONSENSE = [
    "asdf qwer zxcv",
    "xyzzy plugh",
    "???",
    "42",
    "purple monkey dishwasher",
    "compose a haiku about autumn leaves",
    "who painted the Mona Lisa",
    "how do I repot an orchid",
    "launch the rocket to Mars",
    "teach my parrot to play the violin",
    "tell me a joke",
    "给我讲个笑话",
    "你喜欢什么颜色",
    "蓝色的大象在跳舞",
    "如何给兰花换盆",
    "写一首关于秋天的诗",
    "啊啊啊啊",
    "量子力学是什么",
    "请问怎样才能学会游泳",
    "帮我给客厅的墙刷上油漆",
]
