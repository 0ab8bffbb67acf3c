"""Directions in parameter space, written as combinations of the parameters."""

from collections.abc import Sequence

import numpy as np

from pinnrl.analysis.wording import number
from pinnrl.arrays import Floats
from pinnrl.inference.information import Information

_MOST_TERMS = 6


def product(names: Sequence[str], exponents: Floats, smallest: float = 0.1) -> str:
    """A direction of relative change as the product of powers that changes along it, like `k/(rho*c)`."""
    exponents = exponents / exponents[np.abs(exponents).round(6).argmax()]
    kept = np.sort(
        [i for i in np.argsort(-np.abs(exponents), kind="stable") if abs(exponents[i]) >= smallest][:_MOST_TERMS]
    )
    powers = {i: names[i] + ("" if (size := number(abs(exponents[i]), 2)) == "1" else f"^{size}") for i in kept}
    above, below = ([text for i, text in powers.items() if sign * exponents[i] > 0] for sign in (1, -1))
    text = "*".join(above) + ("" if not below else f"/{below[0]}" if len(below) == 1 else f"/({'*'.join(below)})")
    return text + " …" * int((np.abs(exponents) >= smallest).sum() > _MOST_TERMS)


def determined(information: Information, point: Floats, names: Sequence[str]) -> list[str]:
    """What the data still fix among the unbounded parameters: products where the powers are simple, else sums."""
    loose = np.flatnonzero(np.isinf(information.parameter_sd) & (np.diag(information.matrix) > 0))
    if not len(loose):
        return []
    _, singular, right = np.linalg.svd(information.directions[~information.is_seen][:, loose])
    combinations, loose_names = [], [names[i] for i in loose.tolist()]
    for row in _echelon(right[int((singular > 0.5).sum()) :]):
        slopes = np.where(np.abs(row) > 1e-3, row, 0.0) * information.lengths[loose]
        lead = np.flatnonzero(slopes)[0]
        with np.errstate(all="ignore"):
            exponents = slopes * point[loose] / (slopes * point[loose])[lead]
        is_simple = np.allclose(2 * exponents, np.round(2 * exponents), atol=2e-3) and np.abs(exponents).max() < 5
        is_sum = np.allclose(np.abs(slopes[slopes != 0] / slopes[lead]), 1, atol=1e-3)
        if is_simple and not is_sum and np.abs(exponents[slopes != 0]).min() > 0.4:
            combinations.append(product(loose_names, exponents))
        else:
            combinations.append(_sum(loose_names, slopes / slopes[lead]))
    return combinations


def _echelon(rows: Floats) -> Floats:
    """Reduced row echelon form, which has as few parameters in each row as the order of declaration allows."""
    rows, done = rows.copy(), 0
    for column in range(rows.shape[1]):
        if done < len(rows) and np.abs(rows[done:, column]).max() > 0.01:
            pivot = done + int(np.abs(rows[done:, column]).argmax())
            rows[[done, pivot]] = rows[[pivot, done]]
            rows[done] /= rows[done, column]
            rows -= np.outer(rows[:, column] * (np.arange(len(rows)) != done), rows[done])
            done += 1
    return rows


def _sum(names: Sequence[str], weights: Floats) -> str:
    terms = [
        f"{'+' if weight > 0 else '−'} {'' if (size := number(abs(weight))) == '1' else size + '*'}{name}"
        for name, weight in zip(names, weights, strict=True)
        if weight
    ]
    return " ".join(terms[:_MOST_TERMS] + ["…"] * (len(terms) > _MOST_TERMS)).removeprefix("+ ")
