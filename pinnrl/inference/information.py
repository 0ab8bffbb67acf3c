"""The Fisher information from the SVD of its root, with directions below the numerical error counted as none."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgejsv

from pinnrl.arrays import Floats, Mask

_ROUNDING = 1e-14
_CLEAR = 3.0  # times its error, for a singular value to count
_BEYOND_DOUBT = 100.0
_WORTH_REFINING = 1e-9


@dataclass(frozen=True)
class Spectrum:
    eigenvalues: Floats  # largest first
    eigenvectors: Floats  # one a row

    @property
    def condition(self) -> float:
        return float(self.eigenvalues[0]) / float(self.eigenvalues[-1]) if self.eigenvalues[-1] > 0 else np.inf


@dataclass(frozen=True)
class Information:
    """Columns are scaled to length one first, so that neither rank nor bounds depend on units."""

    lengths: Floats  # of the root's columns; 1 for a column of zeros
    singular: Floats
    errors: Floats  # of each singular value
    directions: Floats  # one a row
    matrix: Floats

    @classmethod
    def of(cls, root: Floats, error: Floats) -> Information:
        """From a root of the information, and an estimate of its error."""
        lengths = np.linalg.norm(root, axis=0)
        lengths[lengths == 0] = 1
        triangle = np.linalg.qr(root / lengths, mode="r")
        _, singular, directions = np.linalg.svd(triangle)
        singular = np.r_[singular, np.zeros(len(lengths) - len(singular))]
        errors = np.linalg.norm((error / lengths) @ directions.T, axis=0) + _ROUNDING * np.sqrt(len(lengths))
        return cls(lengths, singular, errors, directions, root.T @ root)

    @property
    def is_seen(self) -> Mask:
        return self.singular > _CLEAR * self.errors

    @property
    def rank(self) -> int:
        return int(self.is_seen.sum())

    @property
    def is_in_doubt(self) -> bool:
        """Whether a finer solve could change the rank."""
        return bool(((self.singular < _BEYOND_DOUBT * self.errors) & (self.singular > _WORTH_REFINING)).any())

    @property
    def null_space(self) -> Floats:
        """The changes of the parameters that change nothing, one a row."""
        return self.directions[~self.is_seen] / self.lengths

    def spread(self, gradients: Floats) -> Floats:
        """Rows whose products are the covariances of the functions with these gradients, where those are finite."""
        return (gradients / self.lengths) @ self.directions[self.is_seen].T / self.singular[self.is_seen]

    def sd(self, gradients: Floats, errors: Floats | float = 0.0) -> Floats:
        """The Cramér-Rao bound of each function with these gradients; infinite if it changes along a null direction."""
        scaled, bounds = gradients / self.lengths, np.linalg.norm(self.spread(gradients), axis=1)
        leak = np.linalg.norm(scaled @ self.directions[~self.is_seen].T, axis=1)
        # An error in the root tilts the null space towards a direction by that error over its singular value.
        tilt = _CLEAR * bounds * (self.errors + self.singular)[~self.is_seen].max(initial=0)
        size = np.linalg.norm(scaled, axis=1)
        blur = np.minimum(
            tilt + _CLEAR * np.linalg.norm(errors / self.lengths * np.ones_like(scaled), axis=1), 0.01 * size
        )
        is_unseen = ((gradients != 0) & (np.diag(self.matrix) == 0)).any(1)
        return np.where((leak > blur + _ROUNDING * size) | is_unseen, np.inf, bounds)

    @property
    def parameter_sd(self) -> Floats:
        return self.sd(np.eye(len(self.lengths)))

    @property
    def covariance(self) -> Floats:
        """Infinite on the diagonal for an unbounded parameter, and NaN elsewhere in its row and column."""
        spread, is_bounded = self.spread(np.eye(len(self.lengths))), np.isfinite(self.parameter_sd)
        covariance = np.where(is_bounded[:, None] & is_bounded, spread @ spread.T, np.nan)
        covariance[~is_bounded, ~is_bounded] = np.inf
        return covariance

    @property
    def correlation(self) -> Floats:
        sd, covariance = self.parameter_sd, self.covariance
        with np.errstate(invalid="ignore"):
            correlation = np.clip(covariance / sd / sd[:, None], -1, 1)
        np.fill_diagonal(correlation, np.where(np.isfinite(sd), 1.0, np.nan))
        return correlation

    def spectrum(self, units: Floats | float = 1.0) -> Spectrum:
        """Of the information about changes in these units. Jacobi's SVD keeps eigenvalues that lie decades apart."""
        count, scales = len(self.lengths), self.lengths * np.abs(units) * (np.diag(self.matrix) > 0)
        seen = self.directions[self.is_seen]
        rank = int((np.linalg.svd(seen[:, scales > 0], compute_uv=False) > 1e-8).sum()) if scales.any() else 0
        if not rank:
            return Spectrum(np.zeros(count), np.eye(count))
        root = scales[:, None] * seen.T * self.singular[self.is_seen]
        singular, vectors, _, work, _, _ = dgejsv(root, joba=2, jobu=1, jobv=3, jobr=0, jobp=1)
        eigenvalues = np.r_[(singular[:rank] * work[0] / work[1]) ** 2, np.zeros(count - rank)]
        signs = np.sign(vectors[np.abs(vectors).round(6).argmax(0), np.arange(count)])
        return Spectrum(eigenvalues, (vectors * signs).T + 0.0)
