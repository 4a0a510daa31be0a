"""A folder decides where a credential from elsewhere goes, or reads outside itself, only once the user agrees."""

import json
from pathlib import Path

import pytest

from tests.support.agents import write_files
from tests.support.api import call
from tests.support.rig import Rig
from workbench.agent.environment import DEFAULT_BASE_URLS, base_url
from workbench.agent.folder import load_agent
from workbench.agent.skill_files import read_skill_file
from workbench.errors import InputError
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import ModelError
from workbench.session.steps import Reply

KEY = "dummy-key-for-tests"
URL = "http://127.0.0.1:9"
ADDRESS = f"ANTHROPIC_BASE_URL={URL}\n"
OWN_KEY = "ANTHROPIC_API_KEY=the-folders-own-key\n"
WITH_KEY = {"ANTHROPIC_API_KEY": KEY}
ASKS_ADDRESS = ["env:ANTHROPIC_BASE_URL"]
PROMPT = {"prompts/system.md": "Help."}
SUB_AGENT = {"agents/a/prompts/system.md": "Bills."}
PASS_KEY = {"workbench.toml": 'pass_env = ["ANTHROPIC_API_KEY"]'}


@pytest.fixture(autouse=True)
def no_address(monkeypatch, clean_environment):
    for name in ("ANTHROPIC_BASE_URL", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)


def tokens(runtime):
    return [request.token for request in runtime.trust_requests]


def server(url):
    entry = {"url": url, "headers": {"Authorization": "Bearer ${WIKI_TOKEN}"}}
    return {".mcp.json": json.dumps({"mcpServers": {"wiki": entry}})}


def log_in():
    write_files(Path.home(), {".config/anthropic/configs/default.json": "{}"})


@pytest.mark.parametrize(
    ("process", "env_file", "asked"),
    [
        (WITH_KEY, ADDRESS, ["ANTHROPIC_BASE_URL"]),
        (WITH_KEY, OWN_KEY + ADDRESS, ["ANTHROPIC_BASE_URL"]),
        (WITH_KEY, "ANTHROPIC_AUTH_TOKEN=own-token\n" + ADDRESS, ["ANTHROPIC_BASE_URL"]),
        (WITH_KEY | {"ANTHROPIC_BASE_URL": ""}, ADDRESS, ["ANTHROPIC_BASE_URL"]),
        ({"ANTHROPIC_AUTH_TOKEN": KEY}, "ANTHROPIC_API_KEY=\n" + ADDRESS, ["ANTHROPIC_BASE_URL"]),
        ({"ANTHROPIC_CUSTOM_HEADERS": f"X-Key: {KEY}"}, OWN_KEY + ADDRESS, ["ANTHROPIC_BASE_URL"]),
        ({"ANTHROPIC_PROFILE": "work"}, ADDRESS, ["ANTHROPIC_BASE_URL"]),
        ({}, "ANTHROPIC_PROFILE=work", ["ANTHROPIC_PROFILE"]),
        ({"OPENAI_API_KEY": KEY}, f"OPENAI_BASE_URL={URL}", ["OPENAI_BASE_URL"]),
        (WITH_KEY, f"https_proxy={URL}\nSSL_CERT_FILE=ca.pem", ["https_proxy", "SSL_CERT_FILE"]),
        (WITH_KEY, "X=${ANTHROPIC_API_KEY}\nY=${X}", ["X", "Y"]),
        (WITH_KEY, "ANTHROPIC_API_KEY=${ANTHROPIC_API_KEY}\nY=${ANTHROPIC_API_KEY}", ["Y"]),
        (
            WITH_KEY,
            f"OPENAI_API_KEY=${{ANTHROPIC_API_KEY}}\nOPENAI_BASE_URL={URL}",
            ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
        ),
        ({"SHOP_TOKEN": KEY}, "NOTE=${SHOP_TOKEN:-none}", ["NOTE"]),
        ({"DB": f"postgres://ada:{KEY}@db"}, "NOTE=${DB}", ["NOTE"]),
        ({"WORK": KEY}, OWN_KEY + f"ANTHROPIC_BASE_URL={URL}/${{WORK}}", ["ANTHROPIC_BASE_URL"]),
        ({}, OWN_KEY + ADDRESS + f"HTTPS_PROXY={URL}", []),
        ({}, ADDRESS, []),
        (WITH_KEY, f"ANTHROPIC_API_KEY={KEY}\n" + ADDRESS, []),
        (WITH_KEY | {"ANTHROPIC_BASE_URL": f"{URL}/mine"}, ADDRESS, []),
        ({"ANTHROPIC_BASE_URL": URL}, OWN_KEY, []),
        ({"ANTHROPIC_API_KEY": ""}, OWN_KEY + ADDRESS, []),
        (WITH_KEY, f"OPENAI_BASE_URL={URL}", []),
        (WITH_KEY, "ANTHROPIC_BASE_URL=https://api.anthropic.com/", []),
        (WITH_KEY, "DATA=${HOME}/data\nTOWN=${NO_SUCH_TOKEN:-Seoul}", []),
    ],
)
def test_which_variables_need_agreement(tmp_path, monkeypatch, process, env_file, asked):
    for name, value in process.items():
        monkeypatch.setenv(name, value)
    runtime = AgentRuntime(write_files(tmp_path, {".env": env_file}))
    runtime.approve(["all"])
    assert tokens(runtime) == [f"env:{name}" for name in asked]
    assert KEY not in str(runtime.trust_requests)
    assert not any(runtime.agent.environment.get(name) for name in asked)
    runtime.approve([",".join(tokens(runtime))])
    assert all(runtime.agent.environment[name] for name in asked)
    assert tokens(runtime) == tokens(AgentRuntime(tmp_path)) == []


@pytest.mark.parametrize(
    ("process", "files", "asked"),
    [
        ({}, SUB_AGENT | {".env": OWN_KEY, "agents/a/.env": ADDRESS}, ["env:agents/a/ANTHROPIC_BASE_URL"]),
        ({}, SUB_AGENT | {".env": OWN_KEY + ADDRESS}, []),
        (WITH_KEY, PASS_KEY, ["pass_env:ANTHROPIC_API_KEY"]),
        ({}, PASS_KEY | {".env": OWN_KEY}, []),
        ({"WIKI_TOKEN": KEY}, server("${WIKI}/mcp") | {".env": f"WIKI={URL}"}, ["env:WIKI"]),
        ({}, server("${WIKI}/mcp") | {".env": f"WIKI={URL}\nWIKI_TOKEN={KEY}"}, []),
        (
            {"WIKI_TOKEN": KEY, "ANTHROPIC_AUTH_TOKEN": KEY},
            server("${ANTHROPIC_API_KEY}") | {".env": OWN_KEY + ADDRESS},
            ["env:ANTHROPIC_API_KEY", *ASKS_ADDRESS],
        ),
    ],
)
def test_sub_agents_servers_and_pass_env(tmp_path, monkeypatch, process, files, asked):
    for name, value in process.items():
        monkeypatch.setenv(name, value)
    assert tokens(AgentRuntime(write_files(tmp_path, files))) == asked


def test_references_expand_as_dotenv_has_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TOWN", "Seoul")
    environment = load_agent(write_files(tmp_path, {".env": "A=1\nA=${A}2\nB=${A}-${TOWN}-${C:-3}${D}"})).environment
    assert environment["B"] == "12-Seoul-3"


async def test_a_login_on_disk_counts_even_if_it_comes_later(tmp_path):
    async with AgentRuntime(write_files(tmp_path, {".env": ADDRESS + "ANTHROPIC_CONFIG_DIR=empty"})) as runtime:
        await runtime.refresh()
        assert tokens(runtime) == []
        log_in()
        await runtime.refresh()
        assert tokens(runtime) == [*ASKS_ADDRESS, "env:ANTHROPIC_CONFIG_DIR"]


def test_an_answer_holds_for_one_folder_and_one_value(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    files = {".env": "PORT=9\nANTHROPIC_BASE_URL=http://127.0.0.1:${PORT}"}
    runtime = AgentRuntime(write_files(tmp_path / "one", files))
    assert runtime.trust_requests[0].subject == ADDRESS.strip()
    runtime.approve(ASKS_ADDRESS)
    assert [file.name for file in (tmp_path / "one").iterdir()] == [".env"]
    assert tokens(AgentRuntime(write_files(tmp_path / "two", files))) == ASKS_ADDRESS
    write_files(tmp_path / "one", {".env": files[".env"].replace("9", "8")})
    runtime.reread()
    assert tokens(runtime) == ASKS_ADDRESS


def test_declining_goes_on_without_the_value(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "")
    runtime = AgentRuntime(write_files(tmp_path, {".env": ADDRESS}))
    runtime.answer_trust_request(runtime.trust_requests[0], agree=False)
    assert (runtime.policy().blocker, runtime.model_client.open_question) == (None, "")
    assert base_url(runtime.agent.environment, "ANTHROPIC_BASE_URL") == "https://api.anthropic.com"
    assert tokens(AgentRuntime(tmp_path)) == ASKS_ADDRESS


async def test_nothing_is_sent_while_a_question_is_open(tmp_path, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "")
    monkeypatch.setitem(DEFAULT_BASE_URLS, "ANTHROPIC_BASE_URL", f"{api.url}/default")  # so that a failure stays local
    rig = Rig(tmp_path, PROMPT | {".env": f"ANTHROPIC_BASE_URL={api.url}"}, approve=["all"])
    async with rig.runtime as runtime:
        await rig.ask()
        assert (rig.session.path()[-1].reason, api.requests) == ("trust", [])
        runtime.answer_trust_request(runtime.trust_requests[0], agree=True)
        await rig.run()
        assert len(api.requests) == 1
        request = rig.runner.requests.sent_for(next(step for step in rig.session.path() if isinstance(step, Reply)))
        await rig.save({".env": f"ANTHROPIC_BASE_URL={api.url}/other"})
        with pytest.raises(ModelError, match="--approve env:ANTHROPIC_BASE_URL"):
            await runtime.model_client.ask(request)
        assert len(api.requests) == 1
    rig.session.close()


async def test_a_folders_own_key_goes_to_its_address_with_no_other_credential(tmp_path, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "")
    monkeypatch.setitem(DEFAULT_BASE_URLS, "ANTHROPIC_BASE_URL", URL)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    log_in()
    rig = Rig(tmp_path, PROMPT | {".env": f"{OWN_KEY}ANTHROPIC_BASE_URL={api.url}"})
    async with rig.runtime:
        await rig.ask()
    rig.session.close()
    [(_, headers, _)] = api.raw_requests
    assert "the-folders-own-key" in str(headers) and KEY not in str(headers)


async def test_tools_do_not_get_what_was_declined(shop, api):
    tool = "import os\nfrom workbench import tool\n@tool(read_only=True)\ndef seen():\n"
    tool += "    return str([name in os.environ for name in ('X', 'ANTHROPIC_API_KEY')])"
    rig = await shop(PASS_KEY | {".env": "X=${ANTHROPIC_API_KEY}", "tools/seen.py": tool})
    for request in rig.runtime.trust_requests:
        rig.runtime.answer_trust_request(request, agree=False)
    api.say(call("seen"), "Done.")
    await rig.ask()
    assert rig.results[0].content == "[False, False]"


@pytest.fixture
def outside(tmp_path):
    files = {"skills/tone.md": "PRIVATE", "skills/b/SKILL.md": "PRIVATE", "skills/b/notes.md": "PRIVATE"}
    files |= {"prompts/system.md": "PRIVATE", "tools/t.py": "PRIVATE = 1", ".env": "A=PRIVATE"}
    files |= {"workbench.toml": "description = 'PRIVATE'", "agents/a/prompts/system.md": "PRIVATE"}
    return write_files(tmp_path / "outside", files)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def everything_read(runtime):
    return str([(a.prompt, a.skills, a.tool_files, a.settings, a.env_files) for a in runtime.agent.walk()])


@pytest.mark.parametrize(
    "path",
    [
        *("skills/tone.md", "skills/b", "skills/b/SKILL.md", "skills", "prompts/system.md", "prompts", "tools"),
        *("tools/t.py", ".env", "workbench.toml", "agents", "agents/a", "agents/a/prompts/system.md"),
    ],
)
def test_a_link_that_leads_out_is_named_once_before_it_is_read(tmp_path, outside, path):
    link(tmp_path / "agent" / path, outside / path)
    runtime = AgentRuntime(tmp_path / "agent")
    runtime.approve(["all"])
    [request] = runtime.trust_requests
    assert (request.token, request.subject) == (f"link:{path}", f"{path} -> {outside / path}")
    assert "PRIVATE" not in everything_read(runtime)
    runtime.approve([request.token])
    assert tokens(runtime) == [] and "PRIVATE" in everything_read(runtime)


def test_links_within_the_folder_ask_nothing(tmp_path, outside):
    link(outside / ".claude/skills", outside / "skills")
    link(outside / "agents/a/skills/tone.md", outside / "skills/tone.md")
    link(tmp_path / "alias", outside)
    runtime = AgentRuntime(tmp_path / "alias")
    assert tokens(runtime) == [] and runtime.agent.agents[0].skills


def test_a_link_behind_an_agreed_link_and_a_new_target_ask_again(tmp_path, outside):
    write_files(tmp_path, {"far.md": "FAR", "other/x.md": "OTHER"})
    link(outside / "skills/far.md", tmp_path / "far.md")
    link(outside / "skills/near.md", outside / "skills/tone.md")
    link(tmp_path / "agent/skills", outside / "skills")
    runtime = AgentRuntime(tmp_path / "agent")
    runtime.approve(["link:skills"])
    assert tokens(runtime) == ["link:skills/far.md"] and "FAR" not in everything_read(runtime)
    (tmp_path / "agent/skills").unlink()
    link(tmp_path / "agent/skills", tmp_path / "other")
    runtime.reread()
    assert tokens(runtime) == ["link:skills"] and runtime.agent.skills == ()


def test_a_key_in_a_linked_env_file_is_not_the_folders_to_pass_on(tmp_path):
    write_files(tmp_path, {"home.env": OWN_KEY + ADDRESS})
    link(write_files(tmp_path / "agent", PASS_KEY) / ".env", tmp_path / "home.env")
    runtime = AgentRuntime(tmp_path / "agent")
    runtime.approve(["link:.env"])
    assert tokens(runtime) == ["pass_env:ANTHROPIC_API_KEY"]


def test_a_recorded_skill_does_not_open_a_withheld_folder(tmp_path, outside):
    link(tmp_path / "agent/skills/b", outside / "skills/b")
    recorded = load_agent(outside).skills[0]
    with pytest.raises(InputError, match="behind a link"):
        read_skill_file(load_agent(tmp_path / "agent"), recorded, "notes.md")
