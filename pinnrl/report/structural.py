"""The rows of the structural section: names that share their verdict and evidence stand together."""

from typing import NamedTuple

from pinnrl.analysis.structural import prose
from pinnrl.analysis.structural.result import Structural


class Group(NamedTuple):
    verdict: str
    algebraic: str
    evidence: str
    basis: str
    names: list[str]


def groups(result: Structural) -> list[Group]:
    found: dict[tuple[str, str, str, str], list[str]] = {}
    for name, verdict in result.verdicts.items():
        algebraic = prose.WORDS.get(result.algebraic.get(name, ""), "")
        found.setdefault((prose.WORDS[verdict.word], algebraic, verdict.evidence, prose.basis(verdict)), []).append(
            name
        )
    return [Group(*key, names) for key, names in found.items()]
