import shutil

import pytest

from tests.support.corpus import CORPUS, PLAIN_AGENT, needs_corpus
from tests.toolbox.harness import agent_of
from workbench.lab.lint import lint


async def findings(folder, files):
    async with agent_of(folder, files, approve=()) as agent:
        return [str(problem) for problem in lint(agent.runtime)]


def assert_begin(found, beginnings):
    assert [line[: len(start)] for line, start in zip(found, beginnings, strict=False)] == beginnings
    assert len(found) == len(beginnings), found


def definition(name, description="Look up where an order is.", **fields):
    return {"name": name, "description": description, "input_schema": {"type": "object", "properties": fields}}


def listed(*definitions):
    """The nth definition is on line n + 1."""
    functions = "".join(f"globals()[{each['name']!r}] = lambda **_: 0\n" for each in definitions)
    return {"tools/all.py": "TOOLS = [\n" + "".join(f"{each!r},\n" for each in definitions) + "]\n" + functions}


@needs_corpus
async def test_real_agents_get_only_true_findings(tmp_path):
    folder = shutil.copytree(PLAIN_AGENT, tmp_path / "plain")
    assert await findings(folder, {}) == []
    shutil.copytree(CORPUS / "skills", folder / "skills", dirs_exist_ok=True)
    true = [
        "skills/debugging/SKILL.md:2: the name qdrant-monitoring-debugging must be that of its folder",
        "skills/flox-environments/SKILL.md:3: description has 1214 characters",
        "skills/postgresql/SKILL.md:2: the name postgresql-table-design must be that of its folder",
        "skills/springboot-verification/SKILL.md:3: description is not valid YAML",
        "skills/swiftui-patterns/SKILL.md:3: description is not valid YAML",
        "skills/verification-loop/SKILL.md:1: the frontmatter needs a name and a description",
    ]
    assert_begin(await findings(folder, {}), true)


async def test_definitions_that_the_api_would_reject(tmp_path):
    files = listed(
        definition("order.status"),
        {"name": "no_schema", "schema": {}},
        definition("bad_type", id={"type": "str"}),
        {"name": "either", "input_schema": {"type": "object", "oneOf": [{}]}},
        definition("strict_one") | {"strict": True},
        {"name": "needy", "input_schema": {"type": "object", "required": ["id"]}},
        {"name": "odd", "input_schema": {"type": "object", "properties": 5}},
        {"name": "odder", "input_schema": "text"},
    )
    expected = [
        "tools/all.py:2: order.status is not a name that the API accepts",
        "tools/all.py:3: no_schema needs an input_schema",
        "tools/all.py:4: bad_type has a schema that is not valid: properties.id.type",
        "tools/all.py:5: either has no description",
        "tools/all.py:6: strict_one is strict",
        "tools/all.py:7: needy requires id",
        "tools/all.py:8: odd has a schema that is not valid",
        "tools/all.py:9: odder needs an input_schema",
    ]
    assert_begin(await findings(tmp_path, files), expected)


async def test_tools_that_a_model_would_misuse(tmp_path):
    unit = {"type": "string", "description": "One of metric, imperial."}
    files = listed(
        definition("get_order"),
        definition("fetchOrders", "Looks up where the order is"),
        definition("process_data", "Sort the day's invoices."),
        definition("get_weather", "Gets the weather."),
        definition("ship", "", unit=unit, note={"type": "string"}, thing={"description": "Anything."}),
        # The rest are good.
        definition("celsius_to_kelvin", "Convert a temperature from Celsius to Kelvin."),
        definition("kelvin_to_celsius", "Convert a temperature from Kelvin to Celsius."),
        definition("forecast", "Tomorrow's weather in a city.", city={"type": "string"}),
        definition("search", "문서를 검색한다.", days={"type": "array", "items": {"type": "string", "format": "date"}}),
        definition("run_sql", "Query the warehouse.", kind={"anyOf": [{"enum": ["a"]}, {"type": "null"}]}),
        definition("get_time", "Current time in Seoul."),
    )
    expected = [
        "tools/all.py:3: fetchOrders has nearly the same description as get_order",
        "tools/all.py:3: fetchOrders has nearly the same name as get_order",
        "tools/all.py:4: process_data is a vague name",
        "tools/all.py:5: get_weather has a description that says no more than its name",
        "tools/all.py:6: ship does not describe note",
        "tools/all.py:6: ship gives no type for thing",
        "tools/all.py:6: ship has no description",
        "tools/all.py:6: ship limits unit only in words",
        "tools/all.py:12: 11 tools",
    ]
    assert_begin(await findings(tmp_path, files), expected)


async def test_definitions_that_do_not_fit_their_functions(tmp_path):
    one, two = definition("one", "First.", id={"enum": [1]}), definition("two", "Second.")
    source = f"TOOLS = [\n{one},\n{two},\n{definition('three')}]\ndef one(): ...\ndef two(id): ..."
    expected = [
        "tools/all.py:2: one: the schema has id, which the function does not take",
        "tools/all.py:3: two: the function needs id, which the schema does not require",
        "tools/all.py:4: three is defined, but no file in tools/ has a function",
    ]
    assert_begin(await findings(tmp_path, {"tools/all.py": source}), expected)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("name: a\ndescription: Pay back.\nversion: 2", []),
        ("description: Pay back.", ["1: the frontmatter needs a name"]),
        ("description: Pay back.\nname: My--Skill", ["4: the name My--Skill may hold only"]),
        ("name: a\ndescription: [x, y]", ["4: description must be text"]),
        ("name: a\ndescription: TODO", ["4: a has a description that says no more"]),
        ("name: a\ndescription: Pay back.\nmetadata: x", ["5: metadata must be"]),
    ],
)
async def test_frontmatter(tmp_path, header, expected):
    found = await findings(tmp_path, {"skills/a/SKILL.md": f"\n---\n{header}\n---\nBody."})
    assert_begin(found, [f"skills/a/SKILL.md:{each}" for each in expected])


PROMPT = """
See skills/a/SKILL.md, [the notes](../notes.md) and skills/gone.md를.
Call `get_order_status` with `order_id`, and read its `order_status` and `created_at` in `snake_case`.
Then call cancel_order, or find it with `search_orders`.
get_order_stats is quick.
Neither src/main.py, https://example.com/skills/x.md nor `[a](b.md)` is ours.
```python
call get_user  # tools/users.py
```
"""


async def test_text_that_names_what_does_not_exist(tmp_path):
    files = listed(definition("get_order_status", order_id={"enum": [1]})) | {
        "prompts/system.md": PROMPT,
        "notes.md": "",
        "skills/a/SKILL.md": "---\nname: a\ndescription: Django.\n---\nUse `get_object_or_404`, then call `full_clean`."
        "\nRun scripts/build.sh, and read references/gone.md and [this](forms.md#top).",
    }
    assert await findings(tmp_path, files) == [
        "prompts/system.md:2: there is no file skills/gone.md",
        "prompts/system.md:4: there is no tool cancel_order",
        "prompts/system.md:4: there is no tool search_orders",
        "prompts/system.md:5: there is no tool get_order_stats. Did you mean get_order_status?",
        "skills/a/SKILL.md:6: there is no file forms.md",
        "skills/a/SKILL.md:6: there is no file references/gone.md",
    ]


SETTINGS = """description = "Answers questions about bills."
allow_tools = ["pay*", "refund"]
[skills]
refnds = "off"
[tools.pay_bil]
timeout = 1
[tools.pay_bill]
timeout = 1
dry_run = "preveiw"
"""
PAYING = '''from workbench import tool
def preview(): ...
@tool(requires=["check_bill"], dry_run=lambda: "")
def pay_bill():
    """Settle this month's account."""
@tool(dry_run=lambda: "")
def pay_rent():
    """Send the landlord what is due."""
'''


async def test_names_that_lead_nowhere_in_a_sub_agent(tmp_path):
    files = {"workbench.toml": SETTINGS, "tools/pay.py": PAYING, "skills/refunds.md": "Call `lookup_bill`."}
    expected = [
        "skills/refunds.md:1: there is no tool lookup_bill",
        "tools/pay.py:3: pay_bill can never run: it requires check_bill",
        "workbench.toml:2: allow_tools has refund, which matches no tool",
        "workbench.toml:4: there is no skill refnds. Did you mean refunds?",
        "workbench.toml:5: there is no tool pay_bil. Did you mean pay_bill?",
        "workbench.toml:9: the dry run of pay_bill is preveiw, but no file in tools/ has that function. Did you mean",
    ]
    found = await findings(tmp_path, {f"agents/billing/{name}": text for name, text in files.items()})
    assert_begin(found, [f"agents/billing/{each}" for each in expected])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".mcp.json": '{"mcpServers": {"a": {"command": "x"}}}'}, []),
        ({"tools/a.py": "def ("}, ["tools/a.py:1: SyntaxError"]),
    ],
)
async def test_no_tool_is_called_missing_while_some_are_not_loaded(tmp_path, files, expected):
    naming = {"prompts/system.md": "Call get_time.", "workbench.toml": "[tools.get_time]\nread_only = true"}
    assert_begin(await findings(tmp_path, files | naming), expected)


async def test_the_fields_of_a_result_and_load_skill_are_not_taken_for_tools(tmp_path):
    tools = [definition(f"get_{part}", id={"enum": [1]}) for part in "abcdefghij"]
    tools[0]["description"] += " It gives the issue_date."
    skill = "---\nname: a\ndescription: Ages.\n---\nWork out the age from `issue_date`, after get_a."
    found = await findings(tmp_path, listed(*tools) | {"skills/a/SKILL.md": skill})
    assert [each for each in found if "no tool" in each or "tools, and" in each] == []
