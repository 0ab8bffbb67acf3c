"""The cache saves time, and never changes an answer."""

import json
import os
from pathlib import Path

import pytest
from conftest import HEAT, SMALL, invoke, save
from test_command import imported, run

from pinnrl.files import cache

FITTED = 'time t | parameter k = 1 | sensor y = k*t from "data.csv" | noise y ~ normal(0.1) | analyze fisher'


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PINNRL_CACHE_DIR", str(tmp_path / "cache"))


def compiled(text, *options):
    done = invoke(text, "--format", "json", *options)
    return json.loads(Path("reports/a/results.json").read_text()), "(from the cache)" in done.stdout


def test_an_unchanged_spec_gets_the_same_files_and_words_without_the_compiler():
    Path("heat.pid").write_text(HEAT)
    first, second = (run("compile", "heat.pid", "-o", folder) for folder in ("first", "second"))
    assert "jax" in imported(first)
    assert not {"jax", "sympy", "scipy", "matplotlib"} & imported(second)
    assert second.stdout.replace(" (from the cache)", "") == first.stdout.replace("first", "second")
    for path in Path("first").iterdir():
        assert path.read_bytes() == Path("second", path.name).read_bytes()


def test_a_gate_fails_again_from_the_cache():
    first, second = (invoke(f"{SMALL} | require rel_sd(k) < 0.01%", "--format", "json") for _ in range(2))
    assert "(from the cache)" in second.stdout
    assert (second.exit_code, second.stderr) == (1, first.stderr)


def test_data_of_the_same_size_and_date_are_noticed():
    save("data.csv", t=[1, 2], y=[2, 4])
    written = Path("data.csv").stat()
    assert [compiled(FITTED)[1] for _ in range(2)] == [False, True]
    save("data.csv", t=[1, 2], y=[3, 6])
    os.utime("data.csv", ns=(written.st_atime_ns, written.st_mtime_ns))
    assert compiled(FITTED)[0]["point"]["k"] == pytest.approx(3)
    Path("data.csv").unlink()
    assert invoke(FITTED, "--format", "json").exit_code == 2


def test_the_cache_does_not_open_data_that_the_spec_may_not_read(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    save(outside / "data.csv", t=[1, 2], y=[2, 4])
    text = FITTED.replace("data.csv", str(outside / "data.csv"))
    assert invoke(text, "--format", "json", "--data-root", outside).exit_code == 0
    assert invoke(text, "--format", "json").exit_code == 2


@pytest.mark.parametrize(
    "options", [("--seed", "1"), ("--tolerance", "1e-4"), ("--set", "k=3"), ("--analyze", "fisher"), ("--fresh",)]
)
def test_other_options_run_again(options):
    compiled(SMALL)
    assert not compiled(SMALL, *options)[1]


def test_another_installation_runs_again(monkeypatch):
    compiled(SMALL)
    monkeypatch.setattr(cache, "_installation", lambda: "upgraded")
    assert not compiled(SMALL)[1]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b'"k": 2.0', b'"k": 7.0')])
def test_a_damaged_entry_is_not_used(damage):
    expected = compiled(SMALL)
    for entry in Path("cache/reports").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert compiled(SMALL) == expected


def test_a_cache_that_cannot_be_written_costs_only_time():
    Path("cache").write_text("a file in the way")
    assert compiled(HEAT, "--analyze", "fisher")[0]["fisher"]["rank"] == 1


def test_entries_are_private_and_the_least_recently_used_go_first(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 1100)
    entries = [cache.Entry("kind", key) for key in range(5)]
    for entry in entries[:4]:
        entry.write(bytes(200))
    for path in Path("cache/kind").iterdir():
        os.utime(path, (0, 0))
    for entry in entries[:3]:
        entry.read()
    entries[4].write(bytes(200))
    assert [entry.read() is not None for entry in entries] == [True, True, True, False, True]
    assert Path("cache/kind").stat().st_mode & 0o077 == 0
