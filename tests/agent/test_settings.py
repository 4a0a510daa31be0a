"""workbench.toml, .env and .mcp.json."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from msgspec import structs

from tests.support.agents import write_files
from workbench.agent.folder import load_agent
from workbench.agent.settings import Limits, Settings, ToolSettings, save_setting
from workbench.authoring import ToolOptions
from workbench.session.spec import DEFAULT_MODEL, Tool


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("workbench.toml", "# a modle\n\nmodle = 'x'", "3: unknown key modle. Did you mean model?"),
        ("workbench.toml", "model = 'x'\n[limits]\nmodel = 1", "3: unknown key limits.model."),
        ("workbench.toml", "[tools.a]\nReadOnly = true", "2: unknown key tools.a.ReadOnly. Did you mean read_only?"),
        (
            "workbench.toml",
            "[tools.a]\ntimeout = 1\n[tools.'b.c']\ntimeout = '1'\n[tools.d]\ntimeout = 2",
            "4: tools.b.c.timeout: Expected `float`, got `str`",
        ),
        (".env", "A=xxxxx\nB=" + "${A}" * 200 + "\nC=" + "${B}" * 200, "3: C is longer than 100,000 characters"),
        ("workbench.toml", "[limits]\n\ncost = -1", "3: limits.cost: Expected `float` >= 0"),
        ("workbench.toml", "[skills]\na = 'off'\nb = 'on'", "3: skills.b is 'on', and must be one of \"always\""),
        ("workbench.toml", "\nmodel = x", "2: not valid TOML"),
        ("workbench.toml", "a = " + "[" * 5000, "1: nested too deeply"),
        (".env", "A=1\n\nsecret words\n", "3: expected NAME=value"),
        (".mcp.json", '{"mcpServers": {\n"a": {},}}', "2: not valid JSON"),
        (".mcp.json", '{"mcpServers": []}', '1: expected {"mcpServers"'),
        (".mcp.json", '{"mcpServers": {"a": {"command": "b"},\n"b": {}}}', "2: the server b: it needs either"),
        (".mcp.json", '{"mcpServers": {\n"a": {"command": "x", "args": "y"}}}', "2: the server a: Expected `array`"),
        (".mcp.json", "// Ours\n{}", "1: not valid JSON: Expecting value. JSON allows no comment"),
    ],
    ids=range(15),
)
def test_a_mistake_is_named_with_its_line(tmp_path, name, text, problem):
    [found] = load_agent(write_files(tmp_path, {name: text})).problems
    assert str(found).startswith(f"{name}:{problem}")
    assert found.fatal == ("the server" not in problem)  # one entry does not stop the others


def test_files_saved_on_windows_read_the_same(tmp_path):
    files = {"Workbench.toml": "\nmodel = 'm'\n", ".env": "export A = 'b c'\nD=e\n", "Prompts/System.md": "One\ntwo\n"}
    files[".mcp.json"] = '{"mcpServers":\n{"a": {"command": "x"}}}'
    agent = load_agent(write_files(tmp_path, {k: "\ufeff" + v.replace("\n", "\r\n") for k, v in files.items()}))
    assert (agent.settings.model, agent.prompt, str(agent.servers["a"])) == ("m", "One\ntwo", "x")
    assert (agent.environment["A"], agent.environment["D"], agent.problems) == ("b c", "e", ())


def test_asking_consent_for_a_server_shows_no_secret(tmp_path):
    server = {"command": "serve", "env": {"SHOP_TOKEN": "written-out-123", "KEY": "${SHOP_KEY}", "MODE": "fast"}}
    agent = load_agent(write_files(tmp_path, {".mcp.json": json.dumps({"mcpServers": {"a": server}})}))
    assert str(agent.servers["a"]) == "'SHOP_TOKEN=[masked: SHOP_TOKEN]' 'KEY=${SHOP_KEY}' MODE=fast serve"


def test_saving_a_setting_keeps_comments_and_links(tmp_path):
    write_files(tmp_path, {"shared.toml": "# Ours\nmodel = 'm'  # cheap\n"})
    (tmp_path / "workbench.toml").symlink_to("shared.toml")
    save_setting(tmp_path, ("tools", "a.b", "read_only"), True)
    save_setting(tmp_path, ("skills", "x"), "off")
    assert (tmp_path / "shared.toml").read_text().startswith("# Ours\nmodel = 'm'  # cheap\n")
    saved = Settings(model="m", tools={"a.b": ToolSettings(read_only=True)}, skills={"x": "off"})
    assert load_agent(tmp_path).settings == saved


def test_sub_agents_inherit_variables_and_a_link_back_ends(tmp_path):
    write_files(tmp_path, {".env": "A=1\nB=1", "agents/a/.env": "B=2", "agents/a/prompts/system.md": "# Role\nBills."})
    (tmp_path / "agents/again").symlink_to(tmp_path)
    agent = load_agent(tmp_path)
    inner = agent.agents[0]
    assert (inner.name, inner.description, inner.environment["A"], inner.environment["B"]) == ("a", "Bills.", "1", "2")
    assert {problem.message for each in agent.walk() for problem in each.problems} == {"sub-agents nest at most 5 deep"}


def test_the_manual_lists_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "agent.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| (?:`(.*?)` )?\|", page.partition("## Settings")[2], re.MULTILINE)
    documented = {key: tomllib.loads(f"value = {value}")["value"] if value else None for key, value in rows}
    defaults = structs.asdict(Settings()) | {"model": DEFAULT_MODEL, "skills.NAME": None}
    defaults |= {f"limits.{key}": value for key, value in structs.asdict(Limits()).items()}
    defaults |= {f"tools.NAME.{key}": getattr(Tool(definition={}), key) for key in ToolSettings.__struct_fields__}
    del defaults["limits"], defaults["tools"], defaults["skills"]
    assert documented == json.loads(json.dumps(defaults))
    assert (*ToolOptions.__annotations__, "sandbox") == ToolSettings.__struct_fields__
