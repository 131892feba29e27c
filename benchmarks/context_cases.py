"""Writes made-up results of many shapes, with requests, for `reach eval context`.

    python benchmarks/context_cases.py DIR [SEED] && reach eval context DIR

The public cases cover five kinds of payload. These check that other shapes work too. They are model-written, and
each answer is computed from the payload.
"""

import json
import random
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

#: A kind, a request, and what must be kept.
Case = tuple[str, str, list[Any]]
Made = tuple[str, Any, list[Case]]

FIRST = ["Ada", "Boris", "Chen", "Dina", "Emil", "Farah", "Goran", "Hana", "Ivan", "Jade", "Kofi", "Lena", "Mateo"]
LAST = ["Abara", "Berg", "Costa", "Dubois", "Endo", "Fischer", "Gupta", "Haddad", "Ito", "Jensen", "Kowalski", "Lund"]
THINGS = ["kettle", "lamp", "backpack", "blender", "monitor", "tent", "drill", "sofa", "scarf", "camera", "wallet"]
LOOKS = ["copper", "walnut", "linen", "carbon", "glass", "bamboo", "marble", "canvas", "velvet", "steel", "cork"]
CITIES = ["Oslo", "Lima", "Accra", "Hanoi", "Porto", "Quito", "Riga", "Perth", "Tunis", "Osaka", "Leeds", "Graz"]
WORDS = "system value during change report common simple later across window people service group under market".split()  # noqa: SIM905


def people(rng: random.Random, count: int) -> list[str]:
    return rng.sample([f"{first} {last}" for first in FIRST for last in LAST], count)


def goods(rng: random.Random, count: int) -> list[str]:
    return rng.sample([f"{look} {thing}" for look in LOOKS for thing in THINGS], count)


def filler(rng: random.Random, sentences: int) -> str:
    return " ".join(" ".join(rng.choices(WORDS, k=12)).capitalize() + "." for _ in range(sentences))


def day(offset: int) -> str:
    return str(date(2025, 1, 1) + timedelta(offset))


def orders(rng: random.Random) -> Made:
    rows: list[dict[str, Any]] = [
        {
            "orderId": f"AB{rng.randrange(10**5, 10**6)}",
            "placedAt": f"{day(offset)}T10:00:00Z",
            "state": rng.choice(["shipped", "delivered", "packing"]),
            "buyer": {"fullName": name, "address": {"city": rng.choice(CITIES), "zip": str(rng.randrange(10**5))}},
            "lines": [{"item": item, "qty": rng.randint(1, 4)} for item in goods(rng, rng.randint(1, 3))],
            "total": {"amount": f"{rng.uniform(10, 900):.2f}", "currency": "EUR"},
            "trackingNumber": f"1Z{rng.getrandbits(40):X}",
            "self": f"https://shop.example/orders/{offset}",
        }
        for name, offset in zip(people(rng, 90), rng.sample(range(300), 90), strict=True)
    ]
    refunded = rng.sample(rows, 4)
    for row in refunded:
        row["state"] = "refunded"
    one, other = rng.sample(rows, 2)
    dearest = sorted(rows, key=lambda row: -float(row["total"]["amount"]))
    return "json", {"data": {"orders": rows}, "page": {"next": "c2Vjb25k", "size": 90}}, [
        ("record", f"What did order {one['orderId']} contain?", [line["item"] for line in one["lines"]]),
        ("record", f"How can {one['buyer']['fullName']} track the parcel?", [one["trackingNumber"]]),
        ("record", f"订单{other['orderId']}寄到哪个城市？", [other["orderId"], other["buyer"]["address"]["city"]]),
        ("record", f"Compare {one['orderId']} with {other['orderId']}", [r["total"]["amount"] for r in (one, other)]),
        ("filter", "Which orders were refunded?", [row["orderId"] for row in refunded]),
        ("extreme", "What are the three most expensive orders?", [row["orderId"] for row in dearest[:3]]),
        ("extreme", "Show the most recent order", [max(rows, key=lambda row: row["placedAt"])["orderId"]]),
        ("bound", "Orders placed before 2025-01-15", [row["orderId"] for row in rows if row["placedAt"] < day(14)]),
        ("field", "What is the cursor of the next page?", ["c2Vjb25k"]),
    ]  # fmt: skip


def products_in_chinese(rng: random.Random) -> Made:
    brands = ("青禾", "北辰", "云杉", "海棠", "远山", "白鹭", "星河", "松果", "晨光", "竹里")
    kinds = ("电饭煲", "台灯", "背包", "耳机", "保温杯", "键盘", "雨伞", "风扇", "手表", "音箱")
    names = [brand + kind for brand in brands for kind in kinds]
    rows: list[dict[str, Any]] = [
        {"编号": f"SP{at:04}", "名称": name, "price": price, "stock": rng.randint(1, 500), "销量": sold, "产地": "杭州"}
        for at, (name, price, sold) in enumerate(
            zip(names, rng.sample(range(20, 3000), 100), rng.sample(range(9000), 100), strict=True)
        )
    ]
    one = rng.choice(rows)
    for row in (gone := rng.sample(rows, 3)):
        row["stock"] = 0
    lamps = [row for row in rows if "台灯" in row["名称"]]
    return "json", {"code": 0, "msg": "成功", "data": {"list": rows}}, [
        ("record", f"{one['名称']}多少钱？", [one["名称"], one["price"]]),
        ("filter", "有哪些台灯？", [row["名称"] for row in lamps]),
        ("filter", "库存为0的商品有哪些", [row["名称"] for row in gone]),
        ("filter", "Which products are out of stock?", [row["名称"] for row in gone]),
        ("extreme", "销量最高的商品是什么？", [max(rows, key=lambda row: row["销量"])["名称"]]),
        ("extreme", "最便宜的台灯是哪个？", [min(lamps, key=lambda row: row["price"])["名称"]]),
        ("bound", "价格超过2850元的商品", [row["名称"] for row in rows if row["price"] > 2850]),
    ]  # fmt: skip


def forecast(rng: random.Random) -> Made:
    times = [f"{day(hour // 24)}T{hour % 24:02}:00" for hour in range(336)]
    heat = [value / 100 for value in rng.sample(range(-500, 3000), 336)]
    hourly = {"time": times, "temperature_2m": heat, "wind_speed": [rng.randint(0, 60) for _ in times]}
    at = rng.randrange(336)
    return "json", {"latitude": 59.9, "hourly_units": {"temperature_2m": "°C"}, "hourly": hourly}, [
        ("record", f"What is the temperature at {times[at]}?", [times[at], heat[at], "°C"]),
        ("record", f"Temperature on {times[at][:10]} at {times[at][11:]}", [times[at], heat[at]]),
        ("extreme", "When is it coldest?", [times[heat.index(min(heat))], min(heat)]),
    ]  # fmt: skip


def query_rows(rng: random.Random) -> Made:
    pay = rng.sample(range(30_000, 200_000), 150)
    rows: list[list[Any]] = [
        [at, name, rng.choice(CITIES), pay[at], day(rng.randrange(900))] for at, name in enumerate(people(rng, 150))
    ]
    one = rng.choice(rows)
    local = [row for row in rows if row[2] == one[2]]
    return "json", {"columns": ["id", "name", "office", "salary", "hired"], "rows": rows}, [
        ("record", f"When was {one[1]} hired?", [one[1], one[4], "hired"]),
        ("extreme", "Who earns the most?", [max(rows, key=lambda row: row[3])[1], "salary"]),
        ("extreme", f"Who has the lowest salary in {one[2]}?", [min(local, key=lambda row: row[3])[1]]),
        ("bound", "Salaries between 50,000 and 56,000", [row[1] for row in rows if 50_000 <= row[3] <= 56_000]),
    ]  # fmt: skip


def hosts_by_name(rng: random.Random) -> Made:
    hosts: dict[str, dict[str, Any]] = {
        f"{rng.choice(['web', 'db', 'cache'])}-{at:02}": {
            "net": {"ip": f"10.0.{rng.randrange(9)}.{at}", "mac": f"{rng.getrandbits(48):012x}"},
            "load": {"cpuPercent": cpu / 10, "memoryMb": rng.randrange(200, 9000)},
            "healthy": True,
            "kernel": "6.1.0-18",
        }
        for at, cpu in enumerate(rng.sample(range(1000), 90))
    }
    for name in (sick := rng.sample(list(hosts), 3)):
        hosts[name]["healthy"] = False
    name = rng.choice(list(hosts))
    return "json", {"hosts": hosts}, [
        ("record", f"What is the IP address of {name}?", [name, hosts[name]["net"]["ip"]]),
        ("record", f"Which host has {hosts[name]['net']['ip']}?", [name]),
        ("filter", "Which hosts are unhealthy?", sick),
        ("filter", "Which hosts are not healthy?", sick),
        ("extreme", "Which host uses the most CPU?", [max(hosts, key=lambda each: hosts[each]["load"]["cpuPercent"])]),
    ]  # fmt: skip


def rates(rng: random.Random) -> Made:
    codes = {"".join(rng.choices("BCDFGHKLMNPRSVZ", k=3)): round(rng.uniform(0.1, 900), 4) for _ in range(700)}
    code = rng.choice(list(codes))
    return "json", {"base": "USD", "rates": codes}, [("record", f"Convert 20 USD to {code}", [code, codes[code]])]


def search_hits(rng: random.Random) -> Made:
    names, years = goods(rng, 20), rng.sample(range(11, 99), 20)
    hits = [
        {
            "url": f"https://docs.example/{at}",
            "title": f"Manual {at}",
            "content": f"{filler(rng, 9)} The {name} is under warranty for {years[at]} months. {filler(rng, 9)}",
        }
        for at, name in enumerate(names)
    ]
    at = rng.randrange(20)
    return "json", {"results": hits}, [
        ("text", f"How long is the warranty of the {names[at]}?", [f"{years[at]} months", f"Manual {at}"]),
        ("text", f"Link me to the page about the {names[at]}", [hits[at]["url"]]),
    ]  # fmt: skip


def log(rng: random.Random) -> Made:
    lines = [f"{day(0)} 10:{at // 60:02}:{at % 60:02} INFO request {rng.getrandbits(32):x} served" for at in range(600)]
    lines[rng.randrange(600)] = f"{day(0)} 10:04:07 ERROR disk /dev/sdb1 is full"
    return "txt", "\n".join(lines), [
        ("text", "Were there any errors?", ["/dev/sdb1"]),
        ("text", "Why did the job fail?", ["/dev/sdb1"]),
    ]  # fmt: skip


def staff_csv(rng: random.Random) -> Made:
    rows = [(name, rng.choice(CITIES), str(rng.randrange(10**6, 10**7))) for name in people(rng, 150)]
    one = rng.choice(rows)
    text = "\r\n".join(map(",".join, [("name", "office", "extension"), *rows]))
    return "csv", text, [
        ("record", f"How do I call {one[0]}?", [one[2], "extension"]),
        ("extreme", "Who has the highest extension?", [max(rows, key=lambda row: row[2])[0]]),
    ]  # fmt: skip


def manual(rng: random.Random) -> Made:
    watts = dict(zip(goods(rng, 30), rng.sample(range(100, 999), 30), strict=True))
    text = "\n\n".join(f"## {name}\n\n{filler(rng, 6)}\n\nIt draws {n} watts." for name, n in watts.items())
    name = rng.choice(list(watts))
    return "md", text, [("text", f"How many watts does the {name} draw?", [name, f"{watts[name]} watts"])]


def page(rng: random.Random) -> Made:
    prices = dict(zip(goods(rng, 100), rng.sample(range(1000, 9999), 100), strict=True))
    rows = "".join(f"<tr><td><a href='/p'>{name}</a></td><td><p>{n}</p></td></tr>" for name, n in prices.items())
    html = (
        f"<!doctype html><title>Shop</title><script>{'var a = 1;' * 500}</script><nav>{filler(rng, 9)}</nav>"
        f"<p>{filler(rng, 30)}</p><table><tr><th>Item</th><th>Price in NOK</th></tr>{rows}</table>"
        "<footer>Returns &amp; refunds: call 555&nbsp;0100</footer>"
    )
    name = rng.choice(list(prices))
    return "html", html, [
        ("text", f"What does the {name} cost?", [name, prices[name], "NOK"]),
        ("text", "Who do I ring about a refund?", ["555 0100"]),
    ]  # fmt: skip


MAKERS: list[Callable[[random.Random], Made]] = [
    orders, products_in_chinese, forecast, query_rows, hosts_by_name, rates, search_hits, log, staff_csv, manual, page,
]  # fmt: skip


def write(directory: Path, seed: int) -> Iterator[dict[str, Any]]:
    for maker in MAKERS:
        for variant in range(5):
            name = f"{maker.__name__}-{variant}"
            suffix, payload, cases = maker(random.Random(f"{seed} {name}"))
            text = json.dumps(payload, ensure_ascii=False) if suffix == "json" else payload
            (directory / f"{name}.{suffix}").write_bytes(text.encode())
            for number, (kind, request, wanted) in enumerate(cases):
                if wanted:
                    case = {"id": f"{name}:{number}", "result": f"{name}.{suffix}", "kind": kind, "request": request}
                    yield case | {"must_keep": list(map(str, wanted))}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(case) + "\n" for case in write(folder, int(sys.argv[2]) if sys.argv[2:] else 0))
    (folder / "cases.jsonl").write_text("".join(lines))
