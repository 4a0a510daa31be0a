"""Tools that call a service, and turn its failures into errors that a model can act on."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from tools.storage import add_record
from workbench import ToolError, tool

if TYPE_CHECKING:
    from httpx2 import Response


def post(service: str, url: str, body: dict[str, Any], headers: dict[str, str] | None = None) -> "Response":
    """Send JSON to a service. A failure is raised as a ToolError that says whether to retry."""
    import httpx2  # slow to import, and most runs never need it

    try:
        response = httpx2.post(url, json=body, headers=headers, timeout=20)
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        message = f"{service} cannot be reached: {error}"
        raise ToolError(message, code="unavailable", suggestion="Try again later.", retry=True) from None
    if response.is_success:
        return response
    status, wait = response.status_code, response.headers.get("retry-after", "")
    message = f"{service} answered {status}: {response.text[:200]}"
    if status in (401, 403):
        raise ToolError(message, code="no_permission", suggestion="Ask the user to check .env.", unrecoverable=True)
    if status == 429 or status >= 500:
        seconds = int(wait) if wait.isdecimal() else None
        raise ToolError(message, code="unavailable", suggestion="Try later.", retry=True, retry_after_seconds=seconds)
    raise ToolError(message, code="rejected", suggestion="Tell the user what the service said.")


@tool(read_only=True, untrusted=True)
def web_search(
    query: Annotated[str, Field(min_length=2, max_length=400)],
    max_results: Annotated[int, Field(ge=1, le=10)] = 5,
) -> dict[str, Any]:
    """Search the public web for news and recent facts. Gives each page's title, address and an excerpt.

    Args:
        query: A few keywords.
        max_results: How many pages to return.
    """
    key = os.environ.get("TAVILY_API_KEY")
    if not key:
        suggestion = "Tell the user to put TAVILY_API_KEY in .env, and answer without the web."
        raise ToolError("Web search needs TAVILY_API_KEY, which is not set.", code="no_key", suggestion=suggestion)
    address = os.environ.get("TAVILY_BASE_URL") or "https://api.tavily.com"
    body = {"query": query, "max_results": max_results}
    found = post("Tavily", f"{address.rstrip('/')}/search", body, {"Authorization": f"Bearer {key}"}).json()["results"]
    if not found:
        return {"pages": [], "suggestion": "Nothing matches. Try fewer or more general words."}
    return {"pages": [{"title": page["title"], "url": page["url"], "excerpt": page["content"]} for page in found]}


def preview_notice(text: str) -> str:
    """The dry run of `send_slack_notice`: where the notice would go."""
    where = "Posts to Slack" if os.environ.get("SLACK_WEBHOOK_URL") else "Saves to the local outbox"
    return f"{where}: {text}"


@tool(dry_run=preview_notice)
def send_slack_notice(text: Annotated[str, Field(min_length=1, max_length=3000)]) -> str:
    """Post a notice to the team's Slack channel. The result says whether it was posted or only saved.

    Args:
        text: The notice, as the team will read it.
    """
    webhook = os.environ.get("SLACK_WEBHOOK_URL")
    if not webhook:
        outbox = add_record("outbox", text=text)
        return f"Not posted, since SLACK_WEBHOOK_URL is not set. Saved to {outbox}."
    # Unescaped, Slack would read <!channel> as a mention and <url|words> as a link.
    post("Slack", webhook, {"text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")})
    return "Posted to Slack through the webhook."
