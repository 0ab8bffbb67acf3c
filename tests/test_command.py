"""The command, as a user runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pypdf
import pytest
from click.testing import CliRunner
from conftest import HEAT, ROOT, SMALL, SPECS, invoke

from pinnrl.cli import main

SCHEMA = json.loads((ROOT / "docs" / "results.schema.json").read_text())
UNDEFINED = SMALL.replace("exp(-k*t)", "log(t - k)")


def run(*words, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "pinnrl", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment}, check=True)


def imported(done):
    return set(re.findall(r"^import time:.*\| +(\w+)$", done.stderr, re.MULTILINE))


def pdf_text(path):
    return " ".join(page.extract_text() for page in pypdf.PdfReader(path).pages)


def test_new_lists_the_examples_and_copies_one_with_its_data_over_nothing():
    def new(*words):
        return CliRunner().invoke(main, ["new", *words], catch_exceptions=False)

    assert [line.split()[0] for line in new().stdout.splitlines()] == [p.stem for p in sorted(SPECS.glob("*.pid"))]
    assert new("wound_healing").exit_code == 0
    assert Path("wound_healing.csv").read_bytes() == (SPECS / "wound_healing.csv").read_bytes()
    Path("wound_healing.pid").write_text("mine")
    assert (new("wound_healing").exit_code, Path("wound_healing.pid").read_text()) == (2, "mine")
    assert "did you mean `frap`" in new("frapp").stderr


def test_compile_writes_three_files_and_ends_with_the_verdicts():
    done = invoke(HEAT)
    assert (done.exit_code, done.stderr) == (0, "")
    assert sorted(path.name for path in Path("reports/a").iterdir()) == ["report.html", "report.pdf", "results.json"]
    assert re.search(r"alpha .* determined to ±1.5%\s*$", done.stdout)
    assert "0.09852 to 0.10149" in pdf_text("reports/a/report.pdf")


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p.stem != "wound_healing"), id=p.stem)
        for p in sorted(SPECS.glob("*.pid"))
    ],
)
def test_each_shipped_spec_gives_an_offline_report_that_fits_the_schema(path):
    assert CliRunner().invoke(main, ["compile", str(path), "-o", "out"], catch_exceptions=False).exit_code == 0
    results = json.loads(Path("out/results.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    jsonschema.validate(results, SCHEMA)
    assert results.keys() <= SCHEMA["properties"].keys()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<script" not in page


def test_the_stored_example_still_fits_the_schema_and_the_product():
    stored = json.loads((ROOT / "reports" / "example" / "results.json").read_text(encoding="utf-8"))
    jsonschema.validate(stored, SCHEMA)
    run("compile", SPECS / "wound_healing.pid", "-o", "out", "--format", "json", "--analyze", "fisher")
    assert json.loads(Path("out/results.json").read_text())["point"] == pytest.approx(stored["point"], rel=1e-4)


def test_users_text_stays_text():
    hostile = "<script>alert(1)</script> & {{ 7*7 }} $x^2$ <img src=//example.org>"
    Path("<b>.csv").write_text("t,y,<i>\n1,0.1,0.1\n2,0.02,0.1\n")
    text = f'title "{hostile}" | note "{hostile}" | time t unit "$\\oops{{$" | parameter k = 2 unit "<u>[/bold]"'
    done = invoke(
        f'{text} | sensor y = exp(-k*t) from "<b>.csv" unit "$" | noise y ~ normal(column("<i>"))', "-o", "out"
    )
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert done.exit_code == 0
    assert "<u>[/bold]" in done.stdout
    assert not any(tag in page for tag in ("<script", "<b>", "<i>", "<u>", "<img src=//"))
    assert "<script>alert(1)</script> & {{ 7*7 }}" in pdf_text("out/report.pdf")


@pytest.mark.parametrize(
    "options",
    [
        ["--analyze", "fischer"],
        ["--analyze", ""],
        ["--format", "docx"],
        ["--tolerance", "nan"],
        ["--seed", "-1"],
        ["-o", "a.pid/x"],
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(options):
    done = invoke(SMALL, *options)
    assert done.exit_code == 2
    assert options[0] in done.stderr
    assert not Path("reports").exists()


def test_a_refused_spec_leaves_the_earlier_report():
    invoke(SMALL, "--format", "json")
    earlier = Path("reports/a/results.json").read_bytes()
    done = invoke(SMALL.replace("-k", "-K"), "--format", "json")
    assert (done.exit_code, done.stderr[:12]) == (2, "a.pid:3:17: ")
    assert Path("reports/a/results.json").read_bytes() == earlier


def test_failed_analyses_exit_with_3_say_why_and_keep_the_last_good_report():
    invoke(SMALL, "--format", "html,json")
    earlier = Path("reports/a/report.html").read_bytes()
    for _ in range(2):
        done = invoke(UNDEFINED, "--format", "html,json")
    assert done.exit_code == 3
    assert "undefined at t = 1" in done.stderr
    assert "undefined at t = 1" in Path("reports/a/report.html").read_text(encoding="utf-8")
    assert Path("reports/a/previous/report.html").read_bytes() == earlier
    jsonschema.validate(json.loads(Path("reports/a/results.json").read_text(encoding="utf-8")), SCHEMA)


def test_a_full_disk_leaves_the_earlier_files_whole(monkeypatch):
    invoke(SMALL, "--format", "html,json")
    earlier = {path: path.read_bytes() for path in Path("reports/a").iterdir()}
    outcomes = iter([None, OSError(28, "No space left on device")])

    def sync(descriptor):
        if failure := next(outcomes):
            raise failure

    monkeypatch.setattr(os, "fsync", sync)
    assert "No space left" in invoke(SMALL.replace("0.01", "0.02"), "--format", "html,json").stderr
    assert {path: path.read_bytes() for path in Path("reports/a").iterdir()} == earlier


def test_without_pango_the_rest_is_written_and_the_message_says_what_to_install():
    Path("stub").mkdir()
    Path("stub/weasyprint.py").write_text("raise OSError('cannot load library libpango-1.0-0')")
    done = run("compile", SPECS / "saturation.pid", "-o", "out", "--fresh", PYTHONPATH="stub")
    assert "apt install libpango" in done.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["report.html", "results.json"]


def test_help_check_and_formulas_do_without_the_heavy_imports():
    assert not {"numpy", "sympy", "lark"} & imported(run("--help"))
    checking = run("check", SPECS / "wound_healing.pid")
    assert "ok (4 parameters, 80 observations" in checking.stdout
    assert "sympy" in imported(checking)
    assert not {"jax", "matplotlib"} & imported(checking)
    assert "jax" not in imported(run("compile", SPECS / "kdv_soliton.pid", "--format", "json"))


def test_results_repeat_byte_for_byte_and_edits_of_values_compile_nothing():
    def compile_in(folder, **environment):
        run(
            "compile",
            "wound_healing.pid",
            "-o",
            folder,
            "--format",
            "json",
            "--analyze",
            "fit(starts = 4), fisher",
            "--fresh",
            PINNRL_CACHE_DIR="cache",
            **environment,
        )
        return Path(folder, "results.json").read_bytes(), sorted(Path("cache", "kernels").iterdir())

    for path in SPECS.glob("wound_healing.*"):
        shutil.copy(path, ".")
    results, kernels = compile_in("cold", PYTHONHASHSEED="1")
    assert len(kernels) == 1
    assert compile_in("warm", PYTHONHASHSEED="2") == (results, kernels)
    kernels[0].write_bytes(b"damaged")
    assert compile_in("damaged")[0] == results
    edited = (
        Path("wound_healing.pid").read_text().replace("= 200 ", "= 5   ").replace("normal(sigma)", "normal(2*sigma)")
    )
    Path("wound_healing.pid").write_text(edited)
    Path("wound_healing.csv").write_text(Path("wound_healing.csv").read_text().replace("\n12,", "\n13,"))
    changed, same_kernels = compile_in("edited")
    assert changed != results
    assert same_kernels == kernels


@pytest.mark.parametrize("formats", ["html", "pdf"])
def test_the_last_good_report_outlasts_two_failed_runs_without_json(formats):
    invoke(SMALL, "--format", formats)
    good = Path(f"reports/a/report.{formats}").read_bytes()
    assert [invoke(UNDEFINED, "--format", formats).exit_code for _ in range(2)] == [3, 3]
    assert Path(f"reports/a/previous/report.{formats}").read_bytes() == good


@pytest.mark.slow
def test_a_report_verifies_after_its_model_has_moved_to_another_solver(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("pinnrl.report.results_json.version", lambda name: "0.0" if name == "pinnrl" else version(name))
        earlier.setattr("pinnrl.model.states._is_local", lambda _: False)
        assert (
            invoke((SPECS / "repeated_doses.pid").read_text(), "--analyze", "fisher", "--format", "html").exit_code == 0
        )
    done = CliRunner().invoke(main, ["verify", "reports/a"])
    assert (done.exit_code, "differ slightly" in done.output) == (0, True)


def test_a_report_verifies_after_a_library_is_upgraded(monkeypatch):
    invoke(SMALL, "--format", "html")
    monkeypatch.setattr("pinnrl.report.results_json.version", lambda name: "9.9" if name == "sympy" else version(name))
    assert CliRunner().invoke(main, ["verify", "reports/a"]).exit_code == 0
