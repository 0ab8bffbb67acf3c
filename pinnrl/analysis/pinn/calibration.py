"""The spread of the network's estimate over draws of the noise, against the Cramér-Rao bound."""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from pinnrl.analysis.calibration import Calibration, checked
from pinnrl.analysis.finding import Doubt, Finding
from pinnrl.analysis.pinn.fit import NetworkFit
from pinnrl.analysis.profile import threshold_of
from pinnrl.analysis.wording import counted
from pinnrl.arrays import Floats, Indices
from pinnrl.inference.refits import Draws, Refits, gathered, in_parts
from pinnrl.inference.simulation import Simulated, with_each_replicate
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.network.cache import remembered
from pinnrl.network.retraining import Fitted, Retrained, Retrainer

_AT_ONCE = 20
_USUAL_EFFORT, _EFFORT = 2e5, 5e6  # for each draw


@dataclass(frozen=True)
class NetworkCalibration(Calibration):
    def doubts(self) -> dict[str, Doubt]:
        """A network's failings cast none on the experiment."""
        return {}

    def findings(self) -> list[Finding]:
        return [
            replace(each, title=f"With the network: {each.title[0].lower()}{each.title[1:]}")
            for each in super().findings()
        ]

    def methods(self) -> str:
        return f"The network was retrained on {counted(self.draws, 'simulated data set')}, from the nearest weights."


def run(fit: NetworkFit, draws: float = 100, level: float = 0.95, threshold: str = "") -> NetworkCalibration:
    study, count, cutoff = fit.study, int(draws), threshold_of(fit.study, level, threshold)

    def refit() -> dict[str, np.ndarray]:
        model = with_each_replicate(fit.fitted.setup.model).afresh()
        retrain = partial(_retrained, fit.fitted.prepared(), model, study.values, study.sd, cutoff)
        tasks = [partial(retrain, numbers) for numbers in in_parts(count, _AT_ONCE)]
        show = partial(study.progress, "pinn.calibration: retraining")
        return asdict(gathered(tasks, count * _USUAL_EFFORT, fit.fitted.loss.physics.features.gpu, show))

    stored = remembered(fit.fitted.setup, ("calibration", count, cutoff), refit)
    return NetworkCalibration(
        study, level, cutoff, checked(Refits(**{key: np.array(own) for key, own in stored.items()}))
    )


def _retrained(
    fitted: Fitted, model: StatisticalModel, values: Floats, errors: Floats, threshold: float, numbers: Indices
) -> Refits:
    setup, retrainer = fitted.setup, Retrainer(fitted, _EFFORT * len(numbers))
    simulated = Retrained(Simulated(model.afresh(), setup.resolved.point, numbers, setup.seed), retrainer)
    return Draws(simulated, len(numbers), values, errors, threshold).run([])
