"""Tools for the user's paid leave. The arithmetic is done here, since models miscount days."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, Literal

from tools.storage import read_data
from workbench import ToolError, tool

LONGEST_LEAVE_DAYS = 366


@tool(read_only=True)
def get_leave_balance(kind: Literal["annual", "sick"] = "annual") -> dict[str, Any]:
    """Get how many days of leave the user has left this year.

    Args:
        kind: Which allowance to look at.
    """
    balance = read_data("leave")["balances"][kind]
    return {"kind": kind, **balance, "left": balance["granted"] - balance["taken"]}


@tool(read_only=True)
def count_leave_days(start: date, end: date, half_days: Sequence[date] = ()) -> dict[str, Any]:
    """Count the days of leave that a period costs. Weekends and public holidays are free.

    Args:
        start: The first day off.
        end: The last day off. For a single day, the same as start.
        half_days: The days in the period of which only half is taken.
    """
    import holidays  # slow to import, and only this tool needs it

    length = (end - start).days + 1
    if not 1 <= length <= LONGEST_LEAVE_DAYS:
        message = f"The period must run forwards, for at most {LONGEST_LEAVE_DAYS} days. It is {start} to {end}."
        raise ToolError(message, code="bad_period", suggestion="Check the order of the dates, and their years.")
    if outside := [day for day in half_days if not start <= day <= end]:
        message = f"The half day {outside[0]} is not between {start} and {end}."
        raise ToolError(message, code="bad_period", suggestion="Widen the period, or leave that day out.")

    calendar = holidays.country_holidays(read_data("leave")["country"], language="en_US")
    days = [start + timedelta(days=n) for n in range(length)]
    working = [day for day in days if calendar.is_working_day(day)]
    return {
        "leave_days": sum(0.5 if day in half_days else 1 for day in working),
        "weekend_days": len([day for day in days if calendar.is_weekend(day)]),
        "public_holidays": {str(day): calendar[day] for day in days if day in calendar},
    }
