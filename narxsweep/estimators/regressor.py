"""`NARXRegressor`: `fit` and the free run as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from narxsweep.data.in_memory import make_default_names
from narxsweep.data.signals import Signals
from narxsweep.estimators.components import DEFAULT_CRITERION
from narxsweep.estimators.fit import Names, fit
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.utils.arrays import Floats
from narxsweep.utils.extras import import_extra
from narxsweep.utils.settings import validate_value

base: Any = import_extra("sklearn.base", extra="sklearn", purpose="NARXRegressor")
validation: Any = import_extra("sklearn.utils.validation", extra="sklearn", purpose="NARXRegressor")

Start = Literal["mean", "end"]


class NARXRegressor(base.MultiOutputMixin, base.RegressorMixin, base.BaseEstimator):
    """A NARX model as a scikit-learn regressor. The rows of X are the inputs in time order, and `predict` simulates.

    Parameters
    ----------
    estimator : str, default "auto"
        As for `narxsweep.fit`. The settings of `state_space` go in `settings`.
    ny : int, list of int or None, default None
        The number of output lags, or the lags. None chooses it from the data.
    nu : int, list or None, default None
        The number of lags of every input, or a list with a number or a list of lags per input. None chooses it.
    degree : int, list of int, dict or None, default None
        The maximum number of factors in a term, or each signal's maximum power. None chooses it.
    delay : int, list of int or None, default None
        Each input's first lag. None means 1 if `nu` is given, and otherwise chooses it.
    constant : bool, default True
        Whether the constant term is a candidate.
    include : str, list of str or None, default None
        Terms that every model must have. They name a data frame's columns, or else `u1`, `u2` and so on.
    exclude : str, list of str or None, default None
        Terms that are not candidates.
    functions : str, list of str or None, default None
        Functions, such as `tanh`, that may be applied to a factor.
    interactions : bool, default True
        Whether a term may multiply different signals.
    ne : int, default 0
        The number of noise lags that may appear in products.
    noise_model : {"white", "arma", "output", "auto"} or None, default None
        `auto` lets the criterion choose. None means `auto`, or `white` if `algorithm` is given.
    algorithm : str or None, default None
        The name of a search. None runs the default method of `narxsweep.fit`.
    criterion : str or Objective, default "ebic"
        A name, or an instance of a subclass of `Criterion` or `Objective`.
    n_terms : int or None, default None
        The number of terms, if it is known.
    refine : bool or None, default None
        Whether the coefficients minimise the free-run error. None lets the method decide.
    scale : bool, default False
        Map each signal to [-1, 1] first.
    decimate : int or None, default None
        Use only every n-th sample. None decimates oversampled data if the lags are chosen from the data.
    closed_loop : bool or None, default None
        Whether the inputs respond to the output. None tests for it.
    sample_time : float or None, default None
        The time between samples.
    start : {"mean", "end"}, default "mean"
        The initial conditions of `predict`: each signal's training mean, or the last training rows. `end` suits
        `TimeSeriesSplit`, whose test rows follow them. A drift continues from the end of the training rows, unless
        `predict` is given those rows themselves.
    settings : dict or None, default None
        Settings of the estimator, the algorithm or the criterion, by name.
    random_state : int, RandomState or None, default 0
        The seed of the search. None means 0.

    Attributes
    ----------
    model_ : object
        The model that `narxsweep.fit` returned.

    Examples
    --------
    >>> u = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    >>> NARXRegressor(ny=2, nu=2, degree=2).fit(u, np.roll(u[:, 0], 1) ** 2).model_.terms
    (u(t-1)^2,)
    """

    def __init__(
        self,
        *,
        estimator: str = "auto",
        ny: int | Sequence[int] | None = None,
        nu: int | Sequence[int | Sequence[int]] | None = None,
        degree: int | Sequence[int] | Mapping[str, int] | None = None,
        delay: int | Sequence[int] | None = None,
        constant: bool = True,
        include: Names = None,
        exclude: Names = None,
        functions: Names = None,
        interactions: bool = True,
        ne: int = 0,
        noise_model: NoiseChoice | None = None,
        algorithm: str | None = None,
        criterion: Any = DEFAULT_CRITERION,
        n_terms: int | None = None,
        refine: bool | None = None,
        scale: bool = False,
        decimate: int | None = None,
        sample_time: float | None = None,
        closed_loop: bool | None = None,
        start: Start = "mean",
        settings: Mapping[str, Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.ny, self.nu, self.degree, self.delay, self.constant = ny, nu, degree, delay, constant
        self.include, self.exclude, self.functions, self.interactions = include, exclude, functions, interactions
        self.ne, self.noise_model, self.algorithm, self.criterion = ne, noise_model, algorithm, criterion
        self.n_terms, self.refine, self.scale, self.decimate = n_terms, refine, scale, decimate
        self.estimator, self.closed_loop = estimator, closed_loop
        self.sample_time, self.start, self.settings, self.random_state = sample_time, start, settings, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> NARXRegressor:
        """Choose the terms and fit their coefficients.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_inputs)
            The inputs of one record, in time order.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The outputs.

        Returns
        -------
        NARXRegressor
        """
        keywords = self.get_params(deep=False)
        start, settings, seed = (keywords.pop(key) for key in ("start", "settings", "random_state"))
        labels = list(getattr(y, "columns", [getattr(y, "name", None)]))
        inputs, outputs = validation.validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        self._is_flat, values = outputs.ndim == 1, np.column_stack([outputs, inputs]).T.astype(np.float64, order="C")
        n_outputs = len(values) - self.n_features_in_
        default_names = make_default_names(self.n_features_in_, n_outputs)
        labels = labels if all(isinstance(label, str) for label in labels) else list(default_names[:n_outputs])
        names = (*labels, *getattr(self, "feature_names_in_", default_names[n_outputs:]))
        signals = Signals(
            values, names if len(set(names)) == len(names) else default_names, n_other_outputs=n_outputs - 1
        )
        seed = int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed or 0
        self.model_ = fit(None, signals, seed=seed, **keywords, **(settings or {}))
        self._history = values.T[len(outputs) - self.model_.max_lag :].copy()
        self._training_inputs: Floats | None = None
        if validate_value("start", Start, start) == "mean":
            self._history[:] = values.mean(axis=1)
            if isinstance(self.model_, Model) and self.model_.drift:
                self._initialize_drift(self.model_, inputs)
        return self

    def _initialize_drift(self, model: Model, inputs: Floats) -> None:
        """Set `_history` to the steady-state response to the mean inputs, plus the drift before the training rows."""
        self._training_inputs, self._drift = inputs.copy(), model.drift / model.decimation
        steady_mean = self._history[0, 0] - self._drift * (len(inputs) - 1) / 2
        steady_state = model.simulate(np.tile(self._history[0, 1:], (len(inputs), 1)), steady_mean)[-model.max_lag :]
        self._history[:, 0] = np.nan_to_num(steady_state, nan=steady_mean) + self._drift * np.arange(-model.max_lag, 0)

    def _get_elapsed_drift(self, inputs: Floats) -> float:
        """Return the drift before `inputs`: zero for the training rows, and otherwise that over all of them."""
        if (training := self._training_inputs) is None:
            return 0.0
        return 0.0 if np.array_equal(inputs[: len(training)], training[: len(inputs)]) else self._drift * len(training)

    def predict(self, X: ArrayLike, y_init: ArrayLike | None = None) -> Floats:
        """Simulate the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_inputs)
            The inputs, in time order.
        y_init : array-like or None, default None
            The initial outputs, as for `Model.simulate`. None takes the initial conditions from `start`.

        Returns
        -------
        ndarray
            One row per row of X. If the simulation diverges, it warns and the remaining rows are NaN.
        """
        validation.check_is_fitted(self, "model_")
        inputs = validation.validate_data(self, X, dtype=np.float64, reset=False)
        if y_init is None:
            outputs, initial_inputs = np.hsplit(self._history, [-self.n_features_in_])
            simulated = self.model_.simulate(
                np.vstack([initial_inputs, inputs]), outputs + self._get_elapsed_drift(inputs)
            )[len(initial_inputs) :]
        else:
            simulated = self.model_.simulate(inputs, y_init)
        return simulated if self._is_flat else simulated.reshape(len(inputs), -1)
