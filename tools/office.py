"""The schedule and the helpdesk. An empty result says what to try next."""

from datetime import date
from typing import Annotated, Any

from pydantic import Field

from tools.storage import read_data
from workbench import tool


@tool(read_only=True)
def get_schedule(day: date | None = None) -> dict[str, Any]:
    """List the meetings in the user's calendar on one day.

    Args:
        day: The day to list. Leave it out for today, which also tells you today's date.
    """
    day = day or date.today()
    week = read_data("schedule")
    weekday = f"{day:%A}"
    result = {"day": day, "weekday": weekday, "meetings": week.get(weekday, [])}
    if not result["meetings"]:
        result["suggestion"] = f"The day is free. Try {', '.join(week)}."
    return result


@tool(read_only=True)
def search_helpdesk(query: Annotated[str, Field(min_length=2, max_length=400)]) -> dict[str, Any]:
    """Search the office's helpdesk articles: passwords, VPN, printers, Wi-Fi and expenses.

    Args:
        query: A few words for the problem, such as "vpn".
    """
    articles = read_data("helpdesk")
    matching = [each for each in articles if any(keyword in query.casefold() for keyword in each["keywords"])]
    if not matching:
        topics = ", ".join(each["keywords"][0] for each in articles)
        return {"articles": [], "suggestion": f"Nothing matches. Try one of these words: {topics}."}
    return {"articles": [{"title": each["title"], "answer": each["answer"]} for each in matching]}
