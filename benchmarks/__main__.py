"""Runs the benchmarks, and writes their tables into docs/benchmarks.md."""

import argparse
import compileall
import re
import subprocess
import sys
from pathlib import Path

import compiled
import gpu
import network
import process
import scaling
import structural
from measuring import HERE, Peers

import pinnrl

PAGE = HERE.parent / "docs" / "benchmarks.md"
WITH_PEERS = {"compiled", "process", "network", "structural"}
SECTIONS = {
    "compiled": lambda peers, _: compiled.run(peers),
    "process": lambda peers, _: process.run(peers),
    "network": lambda peers, _: network.run(peers),
    "structural": lambda peers, options: structural.run(peers, options.models),
    "commands": lambda *_: scaling.commands(),
    "growth": lambda *_: scaling.growth(),
    "petab": lambda _, options: scaling.petab(options.petab),
    "gpu": lambda *_: gpu.run(),
}


def install_peers(folder, python):
    if not (folder / "bin").is_dir():
        subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-qr", HERE / "peers" / "requirements.txt"], check=True)


def write(section, table):
    marks = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(marks.sub(lambda _: f"{table}\n", PAGE.read_text(encoding="utf-8"), count=1), encoding="utf-8")


parser = argparse.ArgumentParser(prog="python benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, all")
parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' own environment")
parser.add_argument("--python", default=sys.executable, help="the interpreter to make it with")
parser.add_argument("--script", type=Path, help="a further CasADi script, with the interface of with_casadi.py")
parser.add_argument("--models", type=Path, nargs="+", help="ODE specs for `structural`")
parser.add_argument("--petab", type=Path, nargs="+", help="the YAML files of PEtab problems")
options = parser.parse_args()

sections = options.sections or list(SECTIONS)
if WITH_PEERS.intersection(sections):
    install_peers(options.peers, options.python)
compileall.compile_dir(Path(pinnrl.__file__).parent, quiet=1)  # as pip does for an installed package
for section in sections:
    if table := SECTIONS[section](Peers(options.peers.absolute() / "bin" / "python", options.script), options):
        write(section, table)
