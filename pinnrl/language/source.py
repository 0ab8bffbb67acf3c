"""A spec's text, and positions in it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @classmethod
    def of(cls, name: str, text: str) -> Source:
        return cls(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))

    def span(self, start: int = 0, end: int = 0) -> Span:
        return Span(self, start, max(start, end))


@dataclass(frozen=True)
class Span:
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)
