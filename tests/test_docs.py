"""Each page's Python examples and console sessions run in order, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

import tempdiff as td
from tempdiff.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```(python|console)\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, example in examples(page):
        if language == "python":
            exec(compile(example, page.name, "exec"), namespace)
        else:
            for command in re.findall(r"(?m)^\$ tempdiff (.*)", example):
                assert main(shlex.split(command)) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_export():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in td.__all__ if f"`{name}" not in reference] == []
