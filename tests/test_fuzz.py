"""Specs that the grammar allows or that a slip has damaged are accepted or refused, soon and with a position."""

import os
import random
import re
import signal
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest
from conftest import ROOT, SMALL, SPECS, spec
from lark import Lark

from pinnrl import SpecError, compiler
from pinnrl.files.paths import DataFolder
from pinnrl.language.formatting import formatted
from pinnrl.language.source import Source

GRAMMAR = Lark((ROOT / "grammar" / "pid.lark").read_text(encoding="utf-8"), start="statement", parser="lalr")
RULES = defaultdict(list)
for rule in GRAMMAR.rules:
    RULES[rule.origin.name].append(rule.expansion)
TEXTS = [path.read_text(encoding="utf-8") for path in sorted(SPECS.glob("*.pid"))]
WORD = re.compile(r'"[^"\n]*"|[\w.]+|\S')
BUILT_IN = "exp log sqrt abs min max diff laplacian integral mean value linspace geomspace normal poisson column pi inf"
NUMBERS = ["0", "1", "2", "0.5", "3", "1e-300", "1e308", "1e999", "1000000"]
STRINGS = ['""', '"wound_healing.csv"', '"t"', '"D"', '"/"', '"\\\\"']


def derived(symbol, names, generator, depth=0):
    """Words from the grammar. The deeper it gets, the more it prefers the shortest rule."""
    if symbol in RULES:
        shortest = min(RULES[symbol], key=lambda rule: (len(rule), rule[0].name not in ("name", "reference")))
        is_plain = depth > 40 or (
            len(shortest) == 1 and symbol not in ("statement", "atom") and generator.random() < 0.8
        )
        rule = generator.choice([r for r in RULES[symbol] if not is_plain or len(r) == len(shortest)])
        return [word for part in rule for word in derived(part.name, names, generator, depth + 1)]
    pools = {"NAME": names, "NUMBER": NUMBERS, "STRING": STRINGS, "PRIMES": ["'", "''"]}
    return [generator.choice(pools[symbol]) if symbol in pools else GRAMMAR.get_terminal(symbol).pattern.value]


def altered(seed):
    generator = random.Random(seed)
    lines = [WORD.findall(line) for line in generator.choice(TEXTS).splitlines() if line and line[0] != "#"]
    words = [word for line in lines for word in line]
    names = [word for line in lines for word in line[1:] if word.isidentifier()] * 3 + BUILT_IN.split()
    for _ in range(generator.choice([1, 1, 2, 3])):
        line, kind = generator.choice(lines), generator.randrange(6)
        places = [i for i, word in enumerate(line) if i and word[0].isalnum()] if kind < 4 else range(len(line))
        if kind == 0:
            lines.append(derived("statement", names, generator))
        elif kind == 1:
            lines.append(WORD.findall(generator.choice(generator.choice(TEXTS).splitlines()).partition("#")[0]))
        elif places:
            new = (
                ["(", *derived("expr", names, generator), ")"],
                [generator.choice(names + NUMBERS)],
                [generator.choice(words)],
                [],
            )
            place = generator.choice(places)
            line[place : place + 1] = new[kind - 2]
    text = "\n".join(map(" ".join, lines))
    return re.sub(r"(?<=\de) ([-+]) |(?<=[<>=!]) (?==)|(?<=\+) (?=- )| (?=')", lambda found: found[1] or "", text)


def hung(*_):
    raise TimeoutError


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(300, 3000, 300))])
def test_an_altered_spec_is_accepted_or_refused(first):
    accepted, before = 0, signal.signal(signal.SIGVTALRM, hung)
    try:
        for seed in range(first, first + 300):
            signal.setitimer(signal.ITIMER_VIRTUAL, 20)
            source = Source.of("spec.pid", altered(seed))
            try:
                formatted(source)
                accepted += bool(compiler.check(source, DataFolder(SPECS)).problem.parameters)
            except SpecError as failure:
                assert re.match(r"spec\.pid:\d+:\d+: error: .+\n.*\n.*\n.*fix: .", str(failure)), source.text
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert accepted > 10


def chain(template):
    lines = [template.format(i + 1, i) for i in range(60)]
    return " | ".join([SMALL.replace("-k*t", "-a60*t" if "(" not in template[:9] else "-a60(k)*t"), *lines])


def bomb():
    with (
        zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet,
    ):
        for _ in range(130):
            sheet.write(bytes(2**24))


def sparse():
    with Path("big.csv").open("wb") as file:
        file.truncate(2**32)


FROM = SMALL.replace("at t = [1, 2]", "from {}")
PAST_A_LIMIT = {
    "lets": (chain("let a{0} = sin(a{1}) + cos(a{1})") + " | let a0 = k", "operations"),
    "let functions": (chain("let a{0}(z) = a{1}(z + 1)*a{1}(2*z)") + " | let a0(z) = z", "too often"),
    "nesting": (SMALL.replace("-k*t", "(" * 100_000 + "k" + ")" * 100_000), "nest"),
    "signs": (SMALL.replace("-k*t", "-" * 100_000 + "k"), "nest"),
    "powers": (SMALL.replace("-k*t", "-k*9^9^9^9"), "float|large"),
    "list": (SMALL.replace("[1, 2]", "linspace(0, 1, 1e12)"), "10,000,000"),
    "grid": ("covariate c | " + SMALL.replace("[1, 2]", "linspace(0, 1, 1e6), c = linspace(0, 1, 1e6)"), "10,000,000"),
    "random": (SMALL.replace("time t", "time t in [0, 1]").replace("t = [1, 2]", "random 1e12"), "10,000,000"),
    "knots": (SMALL.replace("time t", "time t in [0, 2]").replace("k = 2", "k(t) = 2 knots 1e9"), "1,?000"),
    "per": (
        "covariate c | " + SMALL.replace("= 2", "= 2 per c").replace("2]", "2], c = linspace(1, 5000, 5000)"),
        "1,?000",
    ),
    "draws": (f"{SMALL} | analyze calibration(draws = 1e9)", "100000"),
    "spec": (f"{SMALL} | #{'-' * 2**20}", "1 MB"),
    "workbook": (FROM.format('"big.xlsx"'), "512 MB", bomb),
    "table": (FROM.format('"big.csv"'), "512 MB", sparse),
    "device": (FROM.format('"pipe"'), "regular file", lambda: os.mkfifo("pipe")),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_within_a_gigabyte_and_ten_seconds(case):
    text, words, *preparations = case
    for prepare in preparations:
        prepare()
    Path("a.pid").write_text(spec(text))
    capped = ["sh", "-c", 'ulimit -v 1000000; ulimit -t 10; exec "$0" -m pinnrl compile a.pid', sys.executable]
    done = subprocess.run(capped, capture_output=True, text=True)
    assert done.returncode == 2
    assert re.search(words, done.stderr)
    assert len(done.stderr) < 20_000
