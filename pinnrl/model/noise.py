"""The noise families of the language, and the form of a `noise` line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinnrl.language.diagnostics import Errors, error, listed, suggest
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer


@dataclass(frozen=True)
class Signature:
    arguments: tuple[str, ...]
    example: str
    measures: str  # "real", "positive" or "count"
    description: str


SIGNATURES = {
    "normal": Signature(("sd",), "normal(0.01)", "real", "Gaussian"),
    "lognormal": Signature(("sd",), "lognormal(0.1)", "positive", "Gaussian in the logarithm"),
    "laplace": Signature(("scale",), "laplace(0.01)", "real", "Laplace"),
    "log_laplace": Signature(("scale",), "log_laplace(0.1)", "positive", "Laplace in the logarithm"),
    "student": Signature(("dof", "scale"), "student(4, 0.01)", "real", "Student's t"),
    "poisson": Signature((), "poisson", "count", "Poisson"),
    "negative_binomial": Signature(("size",), "negative_binomial(5)", "count", "negative binomial"),
    "binomial": Signature(("n",), "binomial(20)", "count", "binomial"),
}
MEANINGS = {
    **{"sd": "standard deviation", "scale": "scale", "dof": "number of degrees of freedom"},
    **{"size": "size", "n": "number of trials", "tau": "correlation time"},
}


def noise_scales(lowerer: Lowerer, statements: Sequence[Node], errors: Errors) -> dict[str, Node | None]:
    """The right side of each sensor's `noise` line; None where that line is wrong."""
    sensors = [declaration.name.text for declaration in lowerer.names.of_kind("sensor")]
    families: dict[str, Node | None] = {}
    for names, family in (statement for statement in statements if statement.kind == "noise"):
        checked = None
        with errors.collect():
            arguments_of(family)
            checked = family
        for name in names:
            if name.text not in sensors:
                fix = suggest(name.text, sensors, f"name a sensor: {listed(sensors)}")
                errors.add(error(name.span, f"`{name.text}` is not a sensor", fix))
            elif name.text in families:
                errors.add(error(name.span, f"`{name.text}` has a noise model already", "remove one of the two"))
            families[name.text] = checked
    return families


def family_name(call: Node) -> Node:
    return call[0] if call.kind == "call" else call


def arguments_of(family: Node) -> dict[str, Node]:
    """By name, in the order of the family's signature."""
    name = family_name(family)
    if name.kind != "name" or name.text not in SIGNATURES:
        fix = suggest(name.text, SIGNATURES, f"write `normal(sd)`, or use one of {listed(list(SIGNATURES)[1:])}")
        raise error(name.span, f"`{name.span.text}` is not a noise family", fix)
    signature = SIGNATURES[name.text]
    options = {part[0].text: part for part in family.children[1:] if part.kind == "keyword"}
    for option in sorted(options.keys() & {"tau", "covariance"} if name.text != "normal" else ()):
        raise error(options[option].span, f"only `normal` noise takes `{option}`", "remove it, or use `normal`")
    if "covariance" in options:
        file = options["covariance"][1]
        if len(family.children) != 2 or file.kind != "string":
            fix = 'write `normal(covariance = "sigma.csv")`'
            raise error(family.span, "`covariance` names a file with the whole matrix, and stands alone", fix)
        return {"covariance": file}
    return bind_arguments(family, signature.arguments + ("tau",) * ("tau" in options), signature.example, MEANINGS)


def bind_arguments(call: Node, wanted: Sequence[str], example: str, meanings: Mapping[str, str]) -> dict[str, Node]:
    operands = call.children[1:]
    named = {part[0].text: part[1] for part in operands if part.kind == "keyword"}
    plain = [part for part in operands if part.kind != "keyword"]
    given = dict(zip((name for name in wanted if name not in named), plain, strict=False)) | named
    if len(operands) != len(wanted) or given.keys() != set(wanted):
        count = ("no argument", "one argument, ", "two arguments, ")[len(wanted)]
        cause = f"`{family_name(call).text}` takes {count}{' and '.join(f'the {meanings[name]}' for name in wanted)}"
        raise error(call.span, cause, f"write it like `{example}`")
    return {name: given[name] for name in wanted}
