"""Whatever stops a run, each file of the earlier report stays whole, and the next run is right."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pypdf
import pytest
from conftest import HEAT, SMALL, SPECS, spec

from pinnrl.files.output import write_atomically

COMMAND = [sys.executable, "-m", "pinnrl", "compile", "a.pid", "-o", "out"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
KILLED_AT = """
import os, sys
from pinnrl.cli import main
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("open", "os.rename") and "out" in str(arguments[0]).split(os.sep) and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


def point():
    """Once each file has proved whole."""
    assert Path("out/report.html").read_text(encoding="utf-8").rstrip().endswith("</html>")
    assert pypdf.PdfReader("out/report.pdf", strict=True).pages
    return json.loads(Path("out/results.json").read_text(encoding="utf-8"))["point"]


@pytest.mark.slow
def test_a_kill_at_each_step_of_writing():
    Path("a.pid").write_text(spec(SMALL))
    subprocess.run([*COMMAND, "--set", "k=3"], check=True, **QUIET)
    kills = 0
    while subprocess.run([sys.executable, "-c", KILLED_AT, str(kills), *COMMAND[3:]], **QUIET).returncode:
        assert point() == {"k": 3}
        kills += 1
    assert kills >= 6
    assert point() == {"k": 2}
    assert sorted(path.name for path in Path("out").iterdir()) == ["report.html", "report.pdf", "results.json"]


@pytest.mark.slow
def test_kills_while_the_cache_fills(monkeypatch):
    monkeypatch.setenv("PINNRL_CACHE_DIR", "cache")
    Path("a.pid").write_text(HEAT)
    for delay in (1.0, 1.7, 2.4, 3.1):
        with subprocess.Popen(COMMAND, **QUIET) as running:
            time.sleep(delay)
            running.kill()
    subprocess.run(COMMAND, check=True, **QUIET)
    after = Path("out/results.json").read_bytes()
    monkeypatch.setenv("PINNRL_CACHE_DIR", "empty")
    subprocess.run([*COMMAND, "--format", "json"], check=True, **QUIET)
    assert Path("out/results.json").read_bytes() == after


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_a_run_that_is_stopped(sent, status):
    Path("a.pid").write_text((SPECS / "fisher_kpp_2d.pid").read_text())
    words = [*COMMAND, "--format", "json", "--analyze", "fisher, calibration(draws = 50000)"]
    # A shell's background jobs ignore SIGINT, and would pass that on.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(words, text=True, **QUIET) as running:
        signal.signal(signal.SIGINT, before)
        time.sleep(7)
        running.send_signal(sent)
        try:
            complaints = running.communicate(timeout=20)[1]  # which ends once every worker has closed the pipe
        finally:
            running.kill()
    assert running.returncode == status
    assert "Traceback" not in complaints


@pytest.mark.slow
def test_a_disk_that_takes_no_large_file(monkeypatch):
    monkeypatch.setenv("PINNRL_CACHE_DIR", "cache")
    Path("a.pid").write_text(HEAT)
    subprocess.run(COMMAND, check=True, **QUIET)
    limited = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *COMMAND, "--set", "alpha=0.2"]
    done = subprocess.run(limited, text=True, **QUIET)
    assert (done.returncode, point()) == (2, {"alpha": 0.1})
    assert "free space" in done.stderr
    subprocess.run(limited[4:], check=True, **QUIET)
    assert point() == {"alpha": 0.2}


@pytest.mark.slow
def test_two_runs_at_once_share_a_cache_and_a_folder(monkeypatch):
    monkeypatch.setenv("PINNRL_CACHE_DIR", "cache")
    Path("a.pid").write_text(HEAT)
    runs = [subprocess.Popen([*COMMAND, "--set", f"alpha={value}"], **QUIET) for value in (0.2, 0.3)]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [(b"", 0)] * 2
    assert f"alpha = {point()['alpha']}" in Path("out/report.html").read_text(encoding="utf-8")


def test_writers_never_mix_their_files(monkeypatch):
    replace = Path.replace

    def slowly(draft, target):
        time.sleep(0.02 * (draft.read_bytes() == b"slow"))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", slowly)
    slow = threading.Thread(target=write_atomically, args=(Path("out"), dict.fromkeys("abc", b"slow")))
    slow.start()
    while not Path("out/a").exists():
        time.sleep(0.001)
    write_atomically(Path("out"), dict.fromkeys("abc", b"quick"))
    slow.join()
    assert {path.read_bytes() for path in Path("out").iterdir()} == {b"quick"}
