"""Which of Codex's shell commands count as a plain read."""

from types import SimpleNamespace

import pytest

from workbench.sources.shell_reads import shell_read


def read_by(given):
    if isinstance(given, str):
        return shell_read(SimpleNamespace(name="exec", input={"input": given}))
    return shell_read(SimpleNamespace(name="exec_command", input=given))


@pytest.mark.parametrize(
    ("given", "path", "output"),
    [
        ({"cmd": "cat a.md"}, "a.md", "1\n2\n3"),
        ({"cmd": "sed -n '2,200p' \"s/a.md\"", "workdir": "/w"}, "/w/s/a.md", "2\n3"),
        ("""const r = await tools.exec_command({"cmd":"sed -n '1,2p' a.md"});\ntext(r.output);""", "a.md", "1\n2\n"),
    ],
)
def test_a_plain_read_gets_its_lines_unless_codex_would_cut_them(given, path, output):
    read = read_by(given)
    result = read.result("1\n2\n3")
    assert read.path == path and output == (result[-1]["text"] if read.in_script else result.split("Output:\n")[1])
    assert read.result("\n" + "x" * 50_000) is None


@pytest.mark.parametrize(
    "given",
    [
        {"cmd": "cat a.md && rm b"},
        {"cmd": "cat a.md >b"},
        {"cmd": "cat *.md"},
        {"cmd": "cat a.md", "shell": "python"},
        "text((await tools.exec_command({cmd: 'cat a.md'})).output); await tools.apply_patch('')",
        "text((await tools.exec_command({cmd: 'cat a.md' + more})).output)",
    ],
)
def test_a_command_that_does_more_is_no_read(given):
    assert read_by(given) is None
