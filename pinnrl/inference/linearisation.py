"""A statistical model around a batch of points, as one least-squares problem for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnrl.arrays import Floats, Indices, assigned, namespace, triangles
from pinnrl.inference.noise.block import Block, Terms
from pinnrl.inference.noise.priors import Priors
from pinnrl.kernels.prediction import Prediction


@dataclass(frozen=True)
class Linearisation:
    """At each point, cost(point + step) ≈ cost + |residual + root @ step|² - |residual|², and information = rootᵀroot.

    The cost is minus twice the log-likelihood, or without data twice the divergence, up to a constant. It is infinite
    where the model has no value. `root` and `residual` have a row for each observation, then rows for what the noise's
    arguments add, and last a row for each prior.
    """

    points: Floats
    cost: Floats
    root: Floats
    residual: Floats
    prediction: Prediction
    sd: Floats  # the change in each prediction that its noise could hide
    owners: Indices  # the observation that each row of the noise belongs to
    kinks: tuple[Indices, Floats] | None = None  # in a search: the rows that cost twice the size of a miss, and those

    @property
    def observed(self) -> int:
        """The number of rows before the priors."""
        return self.sd.shape[1] + len(self.owners)

    @cached_property
    def triangle(self) -> Floats:
        """A shorter root of the same information, at the first point."""
        return triangles(self.root[:1])[0]

    def is_defined(self, row: int) -> bool:
        return bool(np.isfinite(self.prediction.values[0, row] + self.prediction.jacobian[0, row]).all())

    def without_priors(self) -> Linearisation:
        root, residual = self.root[:, : self.observed], self.residual[:, : self.observed]
        return replace(
            self, cost=self.cost - (self.residual[:, self.observed :] ** 2).sum(1), root=root, residual=residual
        )


def joined(
    points: Floats, prediction: Prediction, blocks: Sequence[Block], terms: Sequence[Terms], priors: Priors
) -> Linearisation:
    pairs, cost = list(zip(blocks, terms, strict=True)), sum((part.cost for part in terms[1:]), terms[0].cost)
    xp = namespace(points)

    def in_order(parts: list[Floats]) -> Floats:
        if len(parts) == 1:
            return parts[0]
        whole = xp.empty((len(points), sum(part.shape[1] for part in parts), *parts[0].shape[2:]))
        for block, part in zip(blocks, parts, strict=True):
            whole = assigned(whole, np.s_[:, block.rows], part)
        return whole

    roots = [in_order([part.roots[0] for part in terms]), *(root for part in terms for root in part.roots[1:])]
    residuals = [in_order([part.residuals[0] for part in terms]), *(r for part in terms for r in part.residuals[1:])]
    if priors:
        of_priors = priors.rows(points)
        roots, residuals, cost = [*roots, of_priors[0]], [*residuals, of_priors[1]], cost + (of_priors[1] ** 2).sum(1)
    root, residual = (parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1) for parts in (roots, residuals))
    is_usable = xp.isfinite(cost + xp.einsum("bkp,bkp->b", root, root) + xp.einsum("bk,bk->b", residual, residual))
    owners = [block.indices[own] for block, part in pairs for own in part.owners]
    kinked = [(block.indices, part.kinks) for block, part in pairs if part.kinks is not None]
    return Linearisation(
        points,
        xp.where(is_usable, cost, np.inf),
        root,
        residual,
        prediction,
        in_order([part.sd for part in terms]),
        np.concatenate(owners) if owners else np.zeros(0, dtype=int),
        (np.concatenate([rows for rows, _ in kinked]), xp.hstack([misses for _, misses in kinked])) if kinked else None,
    )
