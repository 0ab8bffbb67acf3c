"""Random small models, held against floating-point computations that share no code with the exact ones."""

import numpy as np
import pytest
import sympy as sp
from conftest import structural
from scipy.integrate import solve_ivp

TIMES = np.linspace(0.02, 0.9, 30)
SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 60))]


class RandomModel:
    """Compartments with linear, bilinear and saturating flows, stated starts, and a sensor that may have a gain."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.states = sp.symbols(f"x0:{random.integers(2, 4)}")
        self.parameters, rates = [], [sp.S.Zero] * len(self.states)

        def parameter():
            if self.parameters and random.random() < 0.15:
                return random.choice(self.parameters)
            self.parameters.append(sp.Symbol(f"p{len(self.parameters)}"))
            return self.parameters[-1]

        for source in [*range(len(rates)), random.integers(len(rates))]:
            x, target = self.states[source], random.integers(len(rates))
            shape = random.choice(["linear", "bilinear", "saturating", "product"], p=[0.7, 0.1, 0.1, 0.1])
            flow = parameter() * x
            flow *= {"bilinear": self.states[target], "linear": 1}.get(shape) or (
                parameter() if shape == "product" else 1 / (parameter() + x)
            )
            rates[source] -= flow
            rates[target] += flow * int(target != source)
        self.rates, self.starts = rates, [random.choice([0, 1, 2]) if i else 2 for i in range(len(rates))]
        self.sensor = random.choice([self.states[-1] + self.states[0], *self.states]) * (
            parameter() if random.random() < 0.4 else 1
        )
        self.point = np.round(random.uniform(0.4, 2.5, len(self.parameters)), 4)

    @property
    def spec(self):
        lines = ["time t", f"state {', '.join(map(str, self.states))}", f"sensor y = {self.sensor}"]
        lines += (f"parameter {p} = {value} in (0, inf)" for p, value in zip(self.parameters, self.point, strict=True))
        lines += (f"equation {x}' = {rate}" for x, rate in zip(self.states, self.rates, strict=True))
        lines += (f"initial {x} = {start}" for x, start in zip(self.states, self.starts, strict=True))
        return "\n".join(lines)

    def record(self, point):
        rates, sensor = (sp.lambdify([self.states, self.parameters], e) for e in (self.rates, self.sensor))
        start = np.array(self.starts, np.result_type(point, float))
        path = solve_ivp(lambda _, x: rates(x, point), (0, 1), start, "DOP853", TIMES, rtol=1e-13, atol=1e-14).y
        return sensor(path, point) + 0 * TIMES

    def singular_values_and_directions(self):
        """By complex steps, which lose no digits."""
        steps = 1e-30j * np.diag(self.point)
        jacobian = np.column_stack([self.record(self.point + step).imag * 1e30 for step in steps])
        return np.linalg.svd(jacobian)[1:]


def value_of(text, model, point):
    names = {str(parameter): value for parameter, value in zip(model.parameters, point, strict=True)}
    return complex(sp.sympify(text.replace("^", "**"), {name: sp.Symbol(name) for name in names}).subs(names))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_exact_results_agree_with_simulation(seed):
    model = RandomModel(seed)
    result, (singular, directions) = structural(model.spec, seed), model.singular_values_and_directions()
    names, rank = list(map(str, model.parameters)), result.rank

    assert (singular[rank:] < 1e-11).all() and (singular[:rank] > 1e-11).all()
    moves = np.linalg.norm(directions[rank:], axis=0) > 1e-4
    assert [result.verdict[name] == "non" for name in names] == moves.tolist()

    assert len(result.combinations) >= rank
    for text in result.combinations:
        size = abs(value_of(text, model, model.point)) + 1
        for direction in directions[rank:]:
            assert abs(value_of(text, model, model.point * (1 + 1e-30j * direction)).imag * 1e30) < 1e-4 * size

    for twin in (np.array([twin[name] for name in names]) for twin in result.equivalent_points):
        assert not np.allclose(twin, model.point)
        assert model.record(twin) == pytest.approx(model.record(model.point), rel=1e-8, abs=1e-10)
        for text in result.combinations:
            assert value_of(text, model, twin) == pytest.approx(value_of(text, model, model.point), rel=1e-7)
        differs = ~np.isclose(twin, model.point)
        assert all(result.verdict[name] == "local" for name in np.array(names)[differs])

    for symmetry in result.description.symmetries:
        rates = np.array([value_of(symmetry.changes.get(name, "0"), model, model.point).real for name in names])
        relative = rates if symmetry.kind == "scaling" else rates / model.point
        assert np.linalg.norm(singular * (directions @ relative)) < 1e-9 * np.linalg.norm(relative)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60, 84))
def test_a_search_from_many_starts_finds_no_twin_of_a_global_parameter(seed):
    from scipy.optimize import least_squares

    model, random = RandomModel(seed), np.random.default_rng(seed)
    verdict, target = structural(model.spec).verdict, model.record(model.point)
    is_global = np.array([verdict[str(parameter)] == "global" for parameter in model.parameters])
    assert "at_least_local" not in verdict.values() and "unknown" not in verdict.values()
    for _ in range(6):
        start = np.log(random.permutation(model.point)) + random.normal(0, 0.3, len(model.point))
        found = least_squares(
            lambda z: model.record(np.exp(z)) - target, start, bounds=(-4, 4), gtol=1e-15, max_nfev=40
        )
        if np.abs(found.fun).max() < 1e-12:
            assert np.exp(found.x)[is_global] == pytest.approx(model.point[is_global], rel=1e-2)
