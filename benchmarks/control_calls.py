"""One call of a model's analysis or forecast, by us or by a peer that the development environment has."""

from itertools import combinations_with_replacement

import numpy as np
from harness import load_signals, time_calls

OPERATING_INPUT = 0.3


def drawn_terms(n_terms):
    """The lag, the coefficients and the factors of a stable cubic model. A factor indexes y's lags and then u's."""
    rng, lags = np.random.default_rng(n_terms), n_terms // 5
    products = [p for degree in (2, 3) for p in combinations_with_replacement(range(2 * lags), degree)]
    factors = [(0,), (lags,), *(products[i] for i in rng.choice(len(products), n_terms - 2, replace=False))]
    return lags, np.append([0.5, 1.0], rng.uniform(-1, 1, n_terms - 2) / n_terms).round(6), factors


def equation_text(n_terms):
    lags, coefficients, factors = drawn_terms(n_terms)
    terms = ("*".join(f"{'yu'[f // lags]}(t-{f % lags + 1})" for f in product) for product in factors)
    return " ".join(f"{coefficient:+.6f}*{term}" for coefficient, term in zip(coefficients, terms, strict=True))


def analysis(operation, n_terms):
    import narxsweep

    text = equation_text(n_terms)
    model = narxsweep.Model.from_equation(text)
    work = {
        "from_equation": lambda: len(narxsweep.Model.from_equation(text).terms),
        "equilibrium": lambda: model.equilibrium(OPERATING_INPUT),
        "linearize": lambda: model.linearize(OPERATING_INPUT).dc_gain,
    }[operation]
    return dict(zip(("seconds", "value"), time_calls(work, seconds=0.5), strict=True))


def python_control(operation, n_terms):
    """It looks for one equilibrium from one start, with a vectorised update function."""
    import control

    lags, coefficients, factors = drawn_terms(n_terms)
    indices = np.array([[*product, -1, -1][:3] for product in factors])

    def output(_, state, __, ___):
        return coefficients @ np.append(state, 1.0)[indices].prod(axis=1)

    def update(time, state, u, settings):
        return np.concatenate([[output(time, state, u, settings)], state[: lags - 1], u, state[lags:-1]])

    system = control.nlsys(update, output, inputs=1, outputs=1, states=2 * lags, dt=1)

    def work():
        state, u = control.find_eqpt(system, np.zeros(2 * lags), [OPERATING_INPUT])
        return state[0] if operation == "equilibrium" else float(control.linearize(system, state, u).dcgain())

    return dict(zip(("seconds", "value"), time_calls(work, seconds=0.5), strict=True))


def forecast(data, horizon, degree=1):
    """The peer has only linear models."""
    import narxsweep

    u, y = load_signals(data)
    model = narxsweep.fit(u[:-horizon], y[:-horizon], ny=2, nu=2, degree=degree, algorithm="dma", n_terms=5 * degree)
    seconds, frame = time_calls(lambda: model.forecast(u, y[:-horizon]))
    return {"seconds": seconds, "value": frame["mean"].iloc[-1]}


def statsmodels(data, horizon):
    """Its intervals leave out the coefficients' uncertainty, and are not checked on the measured samples."""
    from statsmodels.tsa.ar_model import AutoReg

    u, y = load_signals(data)
    lagged, first = np.column_stack([np.roll(u, 1), np.roll(u, 2)]), len(y) - horizon
    model = AutoReg(y[:first], 2, exog=lagged[:first]).fit()
    seconds, frame = time_calls(
        lambda: model.get_prediction(first, len(y) - 1, exog_oos=lagged[first:]).summary_frame()
    )
    return {"seconds": seconds, "value": frame["mean"].iloc[-1]}


def regressor(data, operation, **settings):
    import narxsweep

    u, y = load_signals(data)
    estimator = narxsweep.NARXRegressor(algorithm="dma", **settings).fit(u[:, None], y)
    work = {"fit": lambda: estimator.fit(u[:, None], y), "predict": lambda: estimator.predict(u[:, None])}[operation]
    return {"seconds": time_calls(work, seconds=0.5)[0]}
