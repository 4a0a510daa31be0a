"""LangGraph at its fastest, with a delta channel and asynchronous saves: langgraph_loop.py MODEL PROMPT DATABASE

It runs in an environment of its own, where this folder is first on the path.
"""
# mypy: disable-error-code="import-not-found"

import sqlite3
import sys
from typing import Annotated, TypedDict

from langchain_anthropic import ChatAnthropic
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from texts import tool_output


class State(TypedDict):
    messages: Annotated[list[object], DeltaChannel(_messages_delta_reducer)]


def probe(n: int) -> str:
    """Return 2 KB."""
    return str(tool_output(n))


name, prompt, path = sys.argv[1:]
model = ChatAnthropic(model=name, max_tokens=1024).bind_tools([probe])
graph = StateGraph(State)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([probe]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
database = sqlite3.connect(path, check_same_thread=False)
config = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}
graph.compile(checkpointer=SqliteSaver(database)).invoke({"messages": [("user", prompt)]}, config, durability="async")
database.close()
