"""Order tools: one that only reads, and a write whose dry run checks the business rules."""

from typing import Annotated, Any

from pydantic import Field

from tools.storage import add_record, read_data, read_records
from workbench import ToolError, tool

OrderId = Annotated[str, Field(pattern=r"^ORD-[0-9]+$", description="The order's id, such as ORD-1042.")]
REFUNDABLE = ("lost", "damaged")


@tool(read_only=True)
def get_order_status(order_id: OrderId) -> dict[str, Any]:
    """Look up where an order is now, with its item and price."""
    orders = read_data("orders")
    if order_id not in orders:
        raise ToolError(f"There is no order {order_id}.", code="not_found", suggestion="Ask the user to check the id.")
    return {"order_id": order_id, **orders[order_id]}


def refundable_amount(order_id: str) -> str:
    """The amount that a refund would pay. Raises ToolError if the order cannot be refunded."""
    order = get_order_status(order_id)
    if order["status"] not in REFUNDABLE:
        message = f"{order_id} is {order['status']}, and only {' or '.join(REFUNDABLE)} orders are refunded."
        raise ToolError(message, code="not_refundable", suggestion="Tell the user the order's status.")
    if any(refund["order_id"] == order_id for refund in read_records("ledger")):
        message = f"{order_id} has already been refunded."
        raise ToolError(message, code="already_refunded", suggestion="Tell the user. Do not try again.")
    return f"{order['price']:,} {order['currency']}"


def preview_refund(order_id: str) -> str:
    """The dry run of `issue_refund`, which the user sees before approving it."""
    return f"Pays {refundable_amount(order_id)} back for {order_id}."


@tool(dry_run=preview_refund)
def issue_refund(order_id: OrderId) -> str:
    """Refund the full price of a lost or damaged order. It cannot be undone."""
    amount = refundable_amount(order_id)
    add_record("ledger", order_id=order_id, amount=amount)
    return f"Refunded {order_id}: {amount}."
