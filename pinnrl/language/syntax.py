"""The syntax tree. A node's kind is the name of its rule in grammar/pid.lark."""

from collections.abc import Iterator
from dataclasses import dataclass

from pinnrl.language.source import Span

MOST_NESTING = 200


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    span: Span
    children: tuple[Node, ...] = ()
    text: str = ""  # of a leaf: the name, the digits, or the string without its quotes

    def __getitem__(self, index: int) -> Node:
        return self.children[index]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.children)

    def find(self, kind: str) -> Node | None:
        return next((child for child in self.children if child.kind == kind), None)

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    @property
    def shape(self) -> tuple[tuple[str, str, int], ...]:
        """The tree without its positions: equal for two texts that differ only in layout."""
        return tuple((node.kind, node.text, len(node.children)) for node in self.walk())

    @property
    def unit(self) -> str:
        clause = self.find("unit")
        return clause[0].text if clause else ""
