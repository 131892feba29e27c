"""Which functions are presumed to write. The names and summaries are model-written and model-labelled."""

import pytest

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability

WRITES = """
cancel_order | Returns true on success
orders.cancel | Order cancellation
github_create_issue | New issue in a repository
deleteUser | Permanently removes a user
refund | Give the customer their money back
f | This will cancel the subscription
f | A tool that sends an email
f | Use this to book a flight
f | Process a refund for a customer
f | Handle a refund
f | Raise a complaint
f | Turn off the lights
f | Unpins a message
f | Resend the verification code
f | Find an order and cancel it
add | Add an item to the cart
f | 根据订单号取消订单
f | 对已支付的订单发起退款
f | 为用户办理退款
f | 查询库存并下单
f | 订单退款
f | 删除历史记录
f | 刪除用戶
"""
READS = """
refund_status | Check the status of a refund
refund_policy | Refund policy for a product
list_cancelled_orders | List cancelled orders
can_cancel | Whether an order can be cancelled
update_history | The updates made to a record
book_search | Book search by title
post | A blog post by its id
open_tickets | Open tickets of a customer
reset_instructions | Explain how to reset a password
add | Add two numbers
summarize | Make a summary of a text
generate_report | Generate a sales report
desk | Handle a customer's complaint about an order
lookup | Return an order by id
f | 查询退款进度
f | 退款进度查询
f | 已取消订单列表
f | 订单是否可以取消
f | 按创建时间列出工单
f | 最近更新的文章
f | 请假余额
f | 回答退款相关问题
"""


def function(name, summary, **fields):
    return Capability(name=name, summary=summary, **{"endpoint": {"type": "provider"}} | fields)


@pytest.mark.parametrize(
    ("row", "writes"), [(row, rows is WRITES) for rows in (WRITES, READS) for row in rows.strip().splitlines()]
)
def test_a_name_or_a_summary_says_whether_a_function_writes(row, writes):
    assert function(*row.split(" | ")).writes == writes


@pytest.mark.parametrize("fields", [{"access": "read"}, {"endpoint": {"type": "http", "url": "https://a.example/"}}])
def test_nothing_is_presumed_of_a_declared_read_or_an_endpoint_that_only_reads(fields):
    capability = function("cancel_order", "Cancel an order", **fields)

    assert not capability.writes and not capability.warning
    assert not wire.validate(Capability, capability.as_json()).writes


def test_a_presumption_survives_being_sent_and_stored():
    capability = function("cancel_order", "Cancel an order")

    for copy in (wire.validate(Capability, capability.as_json()), wire.decode(Capability, wire.dump_json(capability))):
        assert (copy.writes, copy.access) == (True, "read")
