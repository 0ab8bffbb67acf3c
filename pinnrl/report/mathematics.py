"""Typesets statements as they were written: syntax tree -> MathML -> SVG outlines, which need no fonts or scripts."""

import base64
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

import ziamath

from pinnrl.language.syntax import Node
from pinnrl.model.noise import SIGNATURES
from pinnrl.model.problem import Problem

_SIZE = 17
_MOST_NODES = 120  # in one term; a longer one could not be broken across lines
_MOST_TYPESET = 80
_GREEK = {
    unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA").lower(): letter
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_SYMBOLS = {**_GREEK, **{word.capitalize(): letter.upper() for word, letter in _GREEK.items()}, "inf": "∞"}
_RELATIONS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
_FUNCTION_NAMES = {"expint1": "E₁", "log10": "log₁₀"}
_LABELS = {
    **{"equation": "Equation", "initial": "Initial", "steady": "Initial", "jump": "Jump"},
    **{"boundary": "Boundary", "periodic": "Boundary", "solution": "Solution"},
    **{"let": "Definition", "sensor": "Sensor", "sample": "Sample", "noise": "Noise", "prior": "Prior"},
    "quantity": "Quantity",
}


@dataclass(frozen=True)
class Piece:
    uri: str
    width: float
    drop: float  # below the baseline


@dataclass(frozen=True)
class Line:
    label: str
    text: str
    pieces: list[Piece]  # a line may break between them; none where the statement is shown as text


def typeset_model(problem: Problem) -> list[Line]:
    defining = [statement for statement in problem.statements if statement.kind != "let" or statement.find("value")]
    ordered = [statement for kind in _LABELS for statement in defining if statement.kind == kind]
    return [
        Line(_LABELS[statement.kind], statement.span.text, _pieces(statement) if position < _MOST_TYPESET else [])
        for position, statement in enumerate(ordered)
    ]


def _pieces(statement: Node) -> list[Piece]:
    parts = list(_parts(statement))
    if any(part.count("<m") > 4 * _MOST_NODES or part.count("<mfrac") > 12 for part in parts) or len(parts) > 60:
        return []
    if re.search(r"[^\0-\u024f\u0370-\u03ff\u2000-\u22ff]", "".join(parts)):  # the font has no such letter
        return []
    pieces = []
    for part in parts:
        drawn = ziamath.Math(f'<math display="block"><mrow>{part}</mrow></math>', size=_SIZE)
        uri = "data:image/svg+xml;base64," + base64.b64encode(drawn.svg().encode()).decode()
        pieces.append(Piece(uri, drawn.getsize()[0] + 2, -drawn.getyofst() + 1))
    return pieces


def _parts(statement: Node) -> Iterator[str]:
    if statement.kind in ("noise", "prior"):
        names = statement[0].children or [statement[0]]
        yield _commas(names) + _operator("∼") + _math(statement[1])
        return
    if statement.kind == "periodic":
        yield "<mtext>periodic in</mtext>" + '<mspace width="0.3em"/>' + _commas(statement[0])
        return
    if statement.kind == "steady":
        yield "<mtext>steady state</mtext>"
        yield from _place(statement)
        return
    if statement.kind == "let":
        arguments = statement.find("arguments")
        left, right = [_commas(statement[0]) + (_fenced(_commas(arguments)) if arguments else "")], statement[-1][0]
    else:
        left, right = _terms(statement[0]), statement[1]
    first, *rest = _terms(right)
    yield from [
        *left,
        _operator({"sample": "∼", "jump": "←"}.get(statement.kind, "=")) + f"<mrow>{first}</mrow>",
        *rest,
    ]
    if statement.kind in ("boundary", "quantity", "jump"):
        yield from _place(statement)


def _place(statement: Node) -> Iterator[str]:
    if place := statement.find("at"):
        yield '<mspace width="0.8em"/>' + _word("at") + _operator(",").join(map(_math, place))


def _terms(node: Node) -> list[str]:
    if node.kind != "sum":
        return [_math(node)]
    signed = (_math(term) if term.kind == "subtrahend" else _operator("+") + _math(term) for term in node.children[1:])
    return [_math(node[0]), *signed]


def _operator(sign: str) -> str:
    return f"<mo>{sign}</mo>" if sign == "," else f'<mo form="infix">{escape(sign)}</mo>'


def _word(word: str) -> str:
    return f'<mspace width="0.25em"/><mtext>{word}</mtext><mspace width="0.3em"/>'


def _fenced(inner: str, opening: str = "(", closing: str = ")") -> str:
    is_tall = str(any(tag in inner for tag in ("<mfrac", "<msqrt"))).lower()
    return f'<mrow><mo stretchy="{is_tall}">{opening}</mo>{inner}<mo stretchy="{is_tall}">{closing}</mo></mrow>'


def _commas(nodes: Iterable[Node]) -> str:
    return _operator(",").join(map(_math, nodes))


def _bare(node: Node) -> str:
    """Without the brackets that a fraction bar or an exponent makes needless."""
    return f"<mrow>{_math(node[0] if node.kind == 'group' else node)}</mrow>"


def _identifier(name: str) -> str:
    split = re.fullmatch(r"([^\W_]+)_(\w+)|([^\W\d]+)([0-9]+)", name)
    if not split:
        return f"<mn>{name}</mn>" if name.isdigit() else f"<mi>{_SYMBOLS.get(name, name)}</mi>"
    base, index = split[1] or split[3], split[2] or split[4]
    is_axes = len(index) <= 4 and set(index) <= set("txyzr")
    lowered = (
        "".join(f"<mi>{letter}</mi>" for letter in index) if is_axes else f"<mtext>{_SYMBOLS.get(index, index)}</mtext>"
    )
    return f"<msub><mi>{_SYMBOLS.get(base, base)}</mi><mrow>{lowered}</mrow></msub>"


def _product(factors: list[Node], alone_is_bare: bool) -> str:
    if alone_is_bare and len(factors) == 1:
        return _bare(factors[0])
    text = _math(factors[0])
    for factor in factors[1:]:
        needs_dot = factor.span.text[0] in "0123456789.+-−"
        text += (_operator("⋅") if needs_dot else '<mspace width="0.17em"/>') + _math(factor)
    return f"<mrow>{text}</mrow>"


def _quotient(node: Node) -> str:
    above, below = [n for n in node if n.kind != "divisor"], [n[0] for n in node if n.kind == "divisor"]
    if not below:
        return _product(above, False)
    if not any(part.kind == "divisor" for factor in (*above, *below) for part in factor.walk()):
        return f"<mfrac>{_product(above, True)}{_product(below, True)}</mfrac>"
    # A fraction inside a fraction would be set too small to read.
    divisor = _fenced(_product(below, False)) if len(below) > 1 else _math(below[0])
    return f"<mrow>{_product(above, False)}<mtext>/</mtext>{divisor}</mrow>"


def _call(name: str, arguments: tuple[Node, ...]) -> str:
    if name == "sqrt":
        return f"<msqrt>{_bare(arguments[0])}</msqrt>"
    if name == "abs":
        return _fenced(_math(arguments[0]), "|", "|")
    if name == "diff":
        return f"<msub><mi>∂</mi>{_math(arguments[1])}</msub>{_fenced(_math(arguments[0]))}"
    if name in SIGNATURES:
        return f"<mrow><mtext>{name.replace('_', ' ')}</mtext>{_fenced(_commas(arguments))}</mrow>"
    head = "<msup><mi>∇</mi><mn>2</mn></msup>" if name == "laplacian" else f"<mi>{_FUNCTION_NAMES.get(name, name)}</mi>"
    return f"<mrow>{head}{_fenced(_commas(arguments))}</mrow>"


def _math(node: Node) -> str:
    match node.kind:
        case "name":
            return _identifier(node.text)
        case "number":
            digits, _, power = node.text.lower().partition("e")
            ten = f"<msup><mn>10</mn><mn>{str(int(power[:9] or 0)).replace('-', '−')}</mn></msup>"
            scaled = ten if digits == "1" else f"<mrow><mn>{digits}</mn>{_operator('×')}{ten}</mrow>"
            return scaled if power else f"<mn>{digits}</mn>"
        case "string":
            return f"<mtext>{escape(''.join(filter(str.isprintable, node.text))) or '?'}</mtext>"
        case "percent":
            return f"<mrow>{_math(node[0])}<mtext>%</mtext></mrow>"
        case "primed":
            return f"<mrow>{_math(node[0])}<mtext>{'′' * len(node[1].text)}</mtext></mrow>"
        case "sum":
            return "".join(_terms(node))
        case "subtrahend":
            return _operator("−") + _math(node[0])
        case "negate":
            return f"<mrow><mtext>−</mtext>{_math(node[0])}</mrow>"
        case "product":
            return _quotient(node)
        case "power":
            base = (
                _fenced(_math(node[0])) if "e" in node[0].text.lower() and node[0].kind == "number" else _math(node[0])
            )
            return f"<msup><mrow>{base}</mrow>{_bare(node[1])}</msup>"
        case "call":
            return _call(node[0].text, node.children[1:])
        case "switch":
            return _word("if") + _math(node[0]) + _word("then") + _math(node[1]) + _word("else") + _math(node[2])
        case "any" | "all":
            return _word("or" if node.kind == "any" else "and").join(map(_math, node))
        case "comparison":
            return "".join(map(_math, node))
        case "relation":
            return _operator(_RELATIONS.get(node.text, node.text))
        case "binding" | "keyword":
            return _math(node[0]) + _operator("=") + _math(node[1])
        case "list":
            return _commas(node)
    return _fenced(_commas(node))
