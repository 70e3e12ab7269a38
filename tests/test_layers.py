"""The rules of docs/architecture.md."""

import ast
import re

import pytest

from tests.helpers import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
LAYERS = re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE)


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*module, name.name]).split(".") for name in node.names)


def test_the_page_lists_every_package():
    assert set(LAYERS) == {path.parent.name for path in ROOT.glob("se_tf/*/__init__.py")}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_only_commands_read_flags(layer):
    forbidden = {"absl"} if layer != "cli" else set()
    forbidden |= {"tensorflow"} if layer in ("models", "corpus", "audio", "scoring") else set()
    for path in (ROOT / "se_tf" / layer).rglob("*.py"):
        for name in imported(path) if path.name != "__main__.py" else ():
            assert name[0] not in forbidden, path
            assert name[0] != "se_tf" or name[1] in LAYERS[LAYERS.index(layer) :], (path, name)
