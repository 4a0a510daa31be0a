"""What holds for the source as a whole: its dependencies are declared, and a type's name has one meaning."""

import ast
import re
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = [file for file in ROOT.glob("workbench/**/*.py") if "example" not in file.parts]
MODULES = {file.relative_to(ROOT): ast.parse(file.read_text(encoding="utf-8")) for file in FILES}


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    declared = {normalised(re.match(r"[\w.-]+", each)[0]) for each in project["dependencies"] + extras}
    imported = set()
    for node in (node for module in MODULES.values() for node in ast.walk(module)):
        if isinstance(node, ast.Import):
            imported.update(each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    imported -= {*sys.stdlib_module_names, "workbench"}
    providers = packages_distributions()
    assert "textual" in imported
    assert [name for name in imported if declared.isdisjoint(map(normalised, providers.get(name, ())))] == []


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file, module in MODULES.items():
        for node in module.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(str(file))
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
