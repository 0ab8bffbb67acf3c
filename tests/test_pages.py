"""The report as a browser and a printer lay it out."""

import csv
import shutil
from pathlib import Path

import pytest
import weasyprint
from click.testing import CliRunner
from conftest import SPECS, audit, spec
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from weasyprint.formatting_structure import boxes

import pinnrl
from pinnrl.cli import main

NAMES = [f"rate_of_a_reaction_with_a_very_long_and_telling_name_{index}" for index in range(50)]
CROWDED = "\n".join(
    [
        f'title "{"Unbreakable" * 15}" | time t | state amount | initial amount = 1',
        *(f'parameter {name} = {1 + i / 7:.3f} in (0, inf) unit "mol/(kg*m^2*s)"' for i, name in enumerate(NAMES)),
        "equation amount' = " + " + ".join(f"{name}*cos({i}*t)" for i, name in enumerate(NAMES[:25])),
        "sensor y = amount + " + " + ".join(f"{name}*cos({i}*t)" for i, name in enumerate(NAMES[25:], 1)),
    ]
)
CROWDED += " at t = linspace(0, 6, 150) | noise y ~ normal(0.1)"
HOSTILE = r"=cmd|' /C x'!A0 <img src=x onerror=alert(1)> \\input{/etc/passwd} $^_&%#~ [a](b) **c** {{7*7}}"


@pytest.fixture(scope="module", params=["example", "crowded"])
def page(request):
    if request.param == "example":
        return pinnrl.compile(SPECS / "wound_healing.pid").html
    return audit(CROWDED, "structural(time_limit = 2), sensitivity, fisher, conditioning, profile").html


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_phone_shows_it_whole_offline_and_a_keyboard_reaches_everything(page):
    Path("report.html").write_text(page, encoding="utf-8")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab, complaints, requests = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        tab.on("console", complaints.append)
        tab.on("pageerror", complaints.append)
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(address := Path("report.html").absolute().as_uri())
        assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [address])
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert tab.evaluate("[...document.images].every(i => i.naturalWidth && (i.alt || i.closest('[aria-label]')))")
        assert tab.evaluate(
            "[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))"
        )
        wanted = tab.evaluate("""() => {
            const scrolls = e => e.scrollWidth > e.clientWidth + 1 && /auto|scroll/.test(getComputedStyle(e).overflowX);
            window.left = new Set([...document.body.querySelectorAll('*')].filter(e => scrolls(e) || e.href));
            addEventListener('focusin', event => left.delete(event.target));
            return left.size;
        }""")
        for _ in range(3 * wanted):
            tab.keyboard.press("Tab")
        assert wanted > 5
        assert tab.evaluate("[...left].map(e => e.outerHTML.slice(0, 80))") == []


@pytest.mark.slow
def test_nothing_runs_off_a_printed_page(page):
    outside = []
    for sheet in (each._page_box for each in weasyprint.HTML(string=page).render().pages):
        right, bottom = sheet.content_box_x() + sheet.width + 2, sheet.content_box_y() + sheet.height + 2
        for box in sheet.children[0].descendants():
            is_content = isinstance(box, boxes.TextBox | boxes.ReplacedBox | boxes.TableBox)
            if is_content and (box.position_x + box.width > right or box.position_y + box.height > bottom):
                outside.append((box.element_tag, getattr(box, "text", "")))
    assert outside == []


def test_hostile_text_stays_text_in_tables_figures_and_markdown():
    name = "<b>[x](y)*z*.csv"
    Path(name).write_text("t,y\n1,0.1\n2,0.02\n3,0.01\n")
    text = f'title "{HOSTILE}"\ntime t unit "{HOSTILE}"\nparameter k_1_ = 2 unit "{HOSTILE}"\nnoise y ~ normal(0.1)\n'
    text += spec(f'sensor y = exp(-k_1_*t) from "{name}" unit "@SUM(A1)" | analyze fisher, profile')
    Path("a.pid").write_text(text)
    Path("b.pid").write_text(text.replace("alert(1)", "alert(2)"))
    assert CliRunner().invoke(main, ["compile", "a.pid", "-o", "out", "--format", "html,svg,csv,tex"]).exit_code == 0
    cells = [
        cell for path in Path("out").glob("*.csv") for row in csv.reader(path.open(encoding="utf-8")) for cell in row
    ]
    assert any("cmd" in cell for cell in cells)
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    tables = "".join(path.read_text(encoding="utf-8") for path in Path("out").glob("*.tex"))
    assert "passwd" in tables
    assert "\\input{" not in tables
    for path in (Path("out/report.html"), *Path("out").glob("*.svg")):
        assert "<img src=x" not in path.read_text(encoding="utf-8")
    changes = CliRunner().invoke(main, ["diff", "a.pid", "b.pid", "--markdown"]).stdout
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(changes)
    assert "alert(2)" in rendered
    assert not any(tag in rendered for tag in ("<img", "<a ", "<strong>c"))
