"""Users' estimators and searches for the tests."""

from dataclasses import dataclass

import numpy as np


@dataclass
class ARX:
    order: int = 2

    def fit(self, u, y, rng):
        lagged = [signal[self.order - lag : -lag] for signal in (y, u[:, 0]) for lag in range(1, self.order + 1)]
        self.weights = np.linalg.lstsq(np.column_stack(lagged), y[self.order :])[0]
        return self

    def simulate(self, u, y_init):
        y = np.append(y_init, np.zeros(len(u) - len(y_init)))
        for t in range(len(y_init), len(u)):
            y[t] = self.weights @ [*y[t - self.order : t][::-1], *u[t - self.order : t, 0][::-1]]
        return y


class RandomConstant:
    def fit(self, u, y, rng):
        self.level = rng.choice(y)
        return self

    def simulate(self, u, y_init):
        return np.full(len(u), self.level)


class Diverging(RandomConstant):
    def simulate(self, u, y_init):
        return 1e200 * 1e10 ** np.arange(len(u))


class WrongLength(RandomConstant):
    def simulate(self, u, y_init):
        return np.zeros(len(u) - len(y_init))


class CorrelationSearch:
    """Selects the three candidates that correlate best with the output."""

    def search(self, evaluator, rng):
        correlations = np.abs(evaluator.output @ evaluator.regressors) / np.linalg.norm(evaluator.regressors, axis=0)
        evaluator(correlations >= np.sort(correlations)[-3])
        evaluator.record_value("max_correlation", correlations.max())
