import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from conftest import ROOT

import pinnrl
from pinnrl.cli import main

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "text", [block for page in PAGES for block in blocks(page, "pid")], ids=lambda text: text[7:17]
)
def test_each_spec_compiles(text):
    assert not pinnrl.compile(text).failures


def test_the_python_examples_hold(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), names)
    assert names["values"].shape == (80,)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https://)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says():
    """Each line that it quotes is in the output, spaces aside."""
    page, statuses = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), []
    for language, block in re.findall(r"```(pid|console)\n(.*?)```", page, re.DOTALL):
        if language == "pid":
            Path("block.pid").write_text(block, encoding="utf-8")
        for line in block.splitlines() if language == "console" else ():
            if line.startswith("$ pinnrl"):
                done = CliRunner().invoke(main, line.split()[2:])
                statuses.append(done.exit_code)
            else:
                assert " ".join(line.split()) in " ".join(done.output.split())
    assert statuses == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "released").iterdir()), ids=lambda folder: folder.name)
def test_what_an_earlier_release_wrote_still_opens(folder):
    assert CliRunner().invoke(main, ["verify", str(folder)]).exit_code == 0
    compared = CliRunner().invoke(main, ["diff", str(folder), str(folder / "decay.pid")])
    assert "No verdict, estimate, standard error or interval has changed" in compared.stdout
