"""The search for the maximum of the likelihood, from seeded starts."""

from dataclasses import dataclass, replace

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import Resolved, accuracy_excess, refine, resolve
from pinnrl.inference.optimiser import Minima, minimise, overwrite
from pinnrl.inference.ranges import Ranges
from pinnrl.inference.starts import draw_starts, relabellings
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.progress import Progress
from pinnrl.untrustworthy import Untrustworthy

_SEARCH_EFFORT = 1.5e5  # for one iteration of all starts
_SEARCH_TOLERANCE = 1e-4
_RIVAL_DROP = 12.0
_FEW_RIVALS, _MOST_RIVALS = 6, 24  # of a costly model, and of a cheap one
_SAME_COST = 0.01
_RIDGE = 1.0
_COSTLY, _LAP = 500, 60  # the effort of a solve, and iterations


@dataclass(frozen=True)
class Optimum:
    resolved: Resolved
    rivals: Floats  # other optima that fit about as well, the best and nearest first
    rival_drops: Floats
    starts: int
    hits: int  # the starts that reached the best cost


def find_optimum(
    model: StatisticalModel, tolerance: float, starts: int, seed: int, hints: Floats, progress: Progress
) -> Optimum:
    """With `starts` zero, their number follows the cost of a solve. `hints` are further starts."""
    ranges = model.ranges
    progress("fit: choosing a resolution", 0, 0)
    coarsest = model
    model = refine(model, ranges.nominal, accuracy_excess(model, max(tolerance, 0.01), with_shift=False), 2e5)
    at_nominal = model.linearise(ranges.nominal[None])
    effort = model.effort(at_nominal)
    count = starts or int(np.clip(_SEARCH_EFFORT / effort, 4, 96))
    given = np.vstack([ranges.nominal, hints])
    found = _search(model, given, count - 1, effort, np.random.default_rng(seed), progress)
    if not np.isfinite(found.cost).any():
        raise Untrustworthy(
            f"no start gives the model a value; at the nominal values {model.why_undefined(at_nominal)}"
        )
    hits = int((found.cost <= found.cost.min() + _SAME_COST).sum())
    progress("fit: checking the resolution at the optimum", 0, 0)
    if not model.is_solved:
        found = _without_artefacts(model, found, tolerance)
    best = found.cost.argmin()
    try:
        # From the coarsest mesh again, since the start's may be fine where the optimum has no need of it.
        resolved, found = _polish(coarsest, found, tolerance, effort)
    except Untrustworthy as failure:
        if model.is_solved or not found.converged[best]:
            near = ", ".join(
                f"{name} = {value:.3g}"
                for name, value in zip(model.problem.names[:8], found.points[best], strict=False)
            )
            raise Untrustworthy(f"near the best fit found ({near}), {failure}") from None
        # The optimum may lie where the formula is 0/0, as at equal rates. The search stopped just short of it.
        resolved = resolve(model, found.points[best], tolerance)
    return Optimum(resolved, *_rivals(resolved, found), len(given) + count - 1, hits)


def _polish(model: StatisticalModel, found: Minima, tolerance: float, effort: float) -> tuple[Resolved, Minima]:
    """The dynamics at the optimum may be much sharper than at the start, and a finer model may move the optimum."""
    for _ in range(8):
        kept = _contenders(found, model.ranges, effort)
        before, model = model.resolution, refine(model, kept[0], accuracy_excess(model, tolerance), 2e6)
        previous, found = found, _pursued(model, kept, 1e-9 if model.is_solved else 1e-16, effort)
        if previous.cost.min() - found.cost.min() < _SAME_COST and model.resolution.key == before.key:
            break
    best = _nearest_of_the_best(model, found)
    if not found.converged[best]:
        raise Untrustworthy("the fit did not converge: give better nominal values, or narrower ranges")
    resolved = resolve(model, found.points[best], tolerance)
    point = _slide_to_nominal(resolved)
    point = minimise(resolved.finest, point[None], max(1e-20, 1e-4 * resolved.comparison.shift**2), 100).points[0]
    return resolve(resolved.model, point, tolerance), found


def find_rivals(resolved: Resolved, seed: int, progress: Progress) -> Floats:
    """Without data: other points whose predictions are about those of the nominal values."""
    model, point = resolved.model, resolved.point[None]
    effort = model.effort(model.linearise(point))
    count = int(np.clip(_SEARCH_EFFORT / effort / 5, 2, 48))
    found = _search(model, point, count, effort, np.random.default_rng(seed), progress)
    found = _pursued(model, _contenders(found, model.ranges, effort), 1e-9, effort)
    return _rivals(resolved, found)[0]


def relabelled_rivals(resolved: Resolved) -> Floats:
    """The optima near the point with values exchanged or a sign changed, which drawn starts often miss."""
    model, point = resolved.model, resolved.point[None]
    effort = model.effort(model.linearise(point))
    tried = np.r_[point, relabellings(point[0])[: int(_SEARCH_EFFORT / effort / 3)]]
    tried = tried[((model.ranges.lower <= tried) & (tried <= model.ranges.upper)).all(1)]
    cost = minimise(model, tried, np.inf, 0).cost
    near = tried[cost < cost[0] + 3 * _RIVAL_DROP][: 4 * _MOST_RIVALS]
    return _rivals(resolved, minimise(model, near, 1e-9, 30))[0] if len(near) > 1 else point[:0]


def _iterations(effort: float) -> int:
    return int(np.clip(3e6 / effort, 60, 1500))


def _pursued(
    model: StatisticalModel, starts: Floats, tolerance: float, effort: float, settled: float = np.inf
) -> Minima:
    """Where solves are costly, a start that crawls is given up once it cannot hope to beat a converged one."""
    iterations = _iterations(effort)
    lap = iterations if effort < _COSTLY else min(iterations, _LAP)
    found = minimise(model, starts, tolerance, lap)
    going = np.flatnonzero(~(found.converged | found.is_blocked))
    for laps_left in range(iterations // lap - 2, -1, -1):
        if not len(going):
            break
        further = minimise(model, found.points[going], tolerance, lap)
        hope = further.cost - 3 * laps_left * (found.cost[going] - further.cost)
        overwrite(found, going, further)
        settled = found.cost[found.converged].min(initial=settled)
        going = going[~(further.converged | further.is_blocked) & (hope < settled - _SAME_COST)]
    return found


def _search(
    model: StatisticalModel, given: Floats, count: int, effort: float, random: np.random.Generator, progress: Progress
) -> Minima:
    """Half the drawn starts are the best of many, which finds narrow basins; the others keep the search wide."""
    drawn = draw_starts(model, max(count * int(np.clip(3e3 / effort, 4, 40)), 1), random)
    progress("screening starts", 0, 0)
    costs = minimise(model, drawn, np.inf, 0).cost
    order = np.argsort(costs, kind="stable")
    others = np.sort(order[count // 2 :][np.isfinite(costs[order[count // 2 :]])])
    starts = np.vstack([given, drawn[order[: count // 2]], drawn[others[: count - count // 2]]])
    progress(f"descending from {len(starts)} starts", 0, 0)
    found = minimise(model, starts, _SEARCH_TOLERANCE, max(20, _iterations(effort) // 15))
    unfinished = [member for member in np.argsort(found.cost, kind="stable") if not found.converged[member]]
    slow = np.array([m for rank, m in enumerate(unfinished) if rank <= count // 4 or m < len(given)], dtype=int)
    if len(slow):
        settled = found.cost[found.converged].min(initial=np.inf)
        overwrite(found, slow, _pursued(model, found.points[slow], _SEARCH_TOLERANCE, effort, settled))
    return found


def _contenders(found: Minima, ranges: Ranges, effort: float) -> Floats:
    """The distinct optima near the best one, the best first."""
    kept: list[Floats] = []
    nearness = np.argsort(np.argsort(ranges.distance_from_nominal(found.points)))
    for member in np.lexsort([nearness, np.floor((found.cost - found.cost.min()).clip(0, 1e9) / _SAME_COST)]):
        point = found.points[member]
        is_new = not any(np.allclose(point, other, rtol=1e-3, atol=0) for other in kept)
        if is_new and found.cost[member] < found.cost.min() + 3 * _RIVAL_DROP:
            kept.append(point)
    return np.array(kept[: int(np.clip(_SEARCH_EFFORT / effort / 3, 3, 32))])


def _without_artefacts(model: StatisticalModel, found: Minima, tolerance: float) -> Minima:
    """Far out, a formula can lose all its digits, and its rounding errors may then happen to fit the data."""
    rough, excess, cost = model.rounding_badly(), accuracy_excess(model, tolerance), found.cost.copy()
    least = np.inf
    for member in np.argsort(found.cost, kind="stable"):
        if not found.cost[member] < least + 3 * _RIVAL_DROP:
            break
        first, second = (each.linearise(found.points[member][None]) for each in (rough, model))
        if np.isfinite(first.cost[0] + second.cost[0]) and excess(first, second) <= 1:
            least = min(least, cost[member])
        else:
            cost[member] = np.inf
    # With no sound point near the best one, error control is left to say what is wrong.
    return replace(found, cost=cost) if least < found.cost.min() + _RIVAL_DROP else found


def _nearest_of_the_best(model: StatisticalModel, found: Minima) -> int:
    """Of the optima whose predictions agree with the best one's, the nearest to the nominal values."""
    best = int(found.cost.argmin())
    reference = model.linearise(found.points[best][None])
    signal = reference.prediction.values[0, : model.size]
    blur = (0.02 if model.is_solved else 1e-3) + 1e-13 * np.linalg.norm(model.whitened(reference, signal))
    for member in np.argsort(model.ranges.distance_from_nominal(found.points), kind="stable"):
        if member != best and found.converged[member] and found.cost[member] < found.cost[best] + 10 * blur:
            other = model.linearise(found.points[member][None])
            gap = model.whitened(reference, other.prediction.values[0, : model.size] - signal)
            # A prior is one more observation, whose prediction must agree too.
            of_priors = other.residual[0, other.observed :] - reference.residual[0, reference.observed :]
            if np.linalg.norm(np.r_[gap, of_priors]) <= blur:
                return int(member)
        elif member == best:
            break
    return best


def _slide_to_nominal(resolved: Resolved) -> Floats:
    """Where a whole surface of points fits equally well, the one on it that is nearest to the nominal values."""
    model, point, nullity = resolved.model, resolved.point, len(resolved.comparison.information.null_space)
    if not nullity:
        return point
    ranges, stride = model.ranges, 1.0
    ceiling = model.linearise(point[None]).cost[0] + (1e-3 if model.is_solved else 1e-6)
    for _ in range(200):
        root = resolved.comparison.cleaned(model.linearise(point[None]))
        lengths = np.linalg.norm(root, axis=0)
        lengths[lengths == 0] = 1
        free = np.linalg.svd(np.linalg.qr(root / lengths, mode="r"))[2][-nullity:] / lengths
        basis = np.linalg.qr((free / ranges.typical).T)[0]
        move = stride * ranges.typical * (basis @ (basis.T @ ((ranges.nominal - point) / ranges.typical)))
        if np.abs(move / ranges.typical).max() < 1e-8:
            break
        # By factors where a sign is kept, since products are the usual thing to be confounded.
        with np.errstate(all="ignore"):
            trial = np.where(ranges.is_positive & (move < -0.5 * point), 0.5 * point, point + move)
        moved = minimise(model, trial[None], 1e-12, 20)
        if moved.cost[0] <= ceiling and ranges.distance_from_nominal(moved.points[0]) < ranges.distance_from_nominal(
            point
        ):
            point, stride = moved.points[0], min(1.0, 2 * stride)
        elif (stride := stride / 4) < 1e-3:
            break
    return point


def _rivals(resolved: Resolved, found: Minima) -> tuple[Floats, Floats]:
    model, sd = resolved.model, resolved.comparison.information.parameter_sd
    drops, kept = found.cost - found.cost.min(), list[int]()
    most = np.clip(3e3 / model.effort(resolved.comparison.coarse), _FEW_RIVALS, _MOST_RIVALS)

    def is_new(member: int) -> bool:
        """Far from each known one, or parted from it by a ridge."""
        known, point = np.vstack([resolved.point, found.points[kept]]), found.points[member]
        near = known[(np.abs(known - point) <= 3 * sd).all(1)]
        if not len(near) or np.isinf(sd).any() or np.isclose(near, point, rtol=0.02, atol=0).all(1).any():
            return not len(near)
        middles, is_held = (near + point) / 2, np.eye(len(sd), dtype=bool)[(np.abs(near - point) / sd).argmax(1)]
        bounds = np.where(is_held, middles, model.ranges.lower), np.where(is_held, middles, model.ranges.upper)
        return bool((minimise(model, middles, 0.02, 30, bounds).cost > found.cost[member] + _RIDGE).all())

    nearness = np.linalg.norm((found.points - resolved.point) / model.ranges.typical, axis=1)
    for member in np.lexsort([nearness, np.round(drops.clip(0, 1e9), 1)]):
        if found.converged[member] and drops[member] < _RIVAL_DROP and len(kept) < most and is_new(member):
            kept.append(int(member))
    return found.points[kept], drops[kept]
