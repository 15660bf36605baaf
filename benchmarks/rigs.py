"""Simulated rigs that no polynomial describes exactly, and linear plants whose records are awkward in one way each."""

import numpy as np
from scipy.signal import butter, cheby1, lfilter

import narxsweep

RUN_IN, TEST_LENGTH = 100, 1000


def steps(rng, length, hold=8):
    return np.repeat(rng.uniform(-1, 1, length), rng.integers(hold // 2, 2 * hold, length))[:length]


def low_pass(rng, length):
    smooth = lfilter(*butter(4, 0.2), rng.normal(size=length))
    return smooth / smooth.std() / 2


def integrated(slope, state, step, measured=0):
    """The response of one state to a held input, by the midpoint rule with eight steps to a sample."""

    def respond(u):
        x, h, outputs = np.array(state, dtype=float), step / 8, []
        for level in u:
            outputs.append(x[measured])
            for _ in range(8):
                x = x + h * np.array(slope(*(x + h / 2 * np.array(slope(*x, level))), level))
        return np.array(outputs)

    return respond


def outflow(level):
    return max(level, 0) ** 0.5


def second_order(radius, angle, delay=1):
    denominator = [1, -2 * radius * np.cos(angle), radius**2]
    return lambda u: lfilter([0] * delay + [sum(denominator)], denominator, u)


def diode_between_filters(u):
    inner = lfilter(*cheby1(3, 0.5, 0.2), u)
    return lfilter(*butter(3, 0.25), np.minimum(inner, 0.2 + 0.2 * inner))


NONLINEAR = {
    "hardening spring": integrated(lambda x, v, u: (v, 2 * u - 0.3 * v - x - 0.8 * x**3), [0, 0], 0.5),
    "pendulum": integrated(lambda x, v, u: (v, 0.5 * u - 0.35 * v - np.sin(x)), [0, 0], 0.4),
    "friction": integrated(lambda x, v, u: (v, u - 0.7 * v - 0.2 * np.tanh(20 * v) - 0.3 * x), [0, 0], 0.4),
    "hysteresis": integrated(
        lambda x, v, z, u: (v, 2 * u - 0.2 * v - 0.5 * x - z, v - 0.9 * abs(v) * z + 0.3 * v * abs(z)), [0, 0, 0], 0.5
    ),
    "two tanks": integrated(
        lambda a, b, u: (0.5 + 0.45 * u - 0.5 * outflow(a), 0.5 * outflow(a) - 0.45 * outflow(b)), [1, 1], 0.7, 1
    ),
    "heater": integrated(
        lambda a, b, u: ((1 + u) ** 2 - (a - b), a - b - 0.3 * b * (1 + 0.2 * abs(b))), [3, 2.5], 0.3, 1
    ),
    "saturating sensor": lambda u: np.tanh(2 * lfilter(*cheby1(2, 1, 0.15), u) + 0.3),
    "dead zone": lambda u: second_order(0.67, 0.25, 3)(np.sign(u) * np.maximum(abs(u) - 0.25, 0)),
    "diode between filters": diode_between_filters,
}


def records():
    """Training and test signals. Each nonlinear rig has a short record of steps, whose noise is coloured, and a longer,
    smoother one that is tested on inputs a fifth larger.
    """
    rng = np.random.default_rng(0)
    for respond in NONLINEAR.values():
        u = steps(rng, RUN_IN + 500 + TEST_LENGTH)
        yield _split(u, _noisy(respond(u), rng, 0.05, pole=0.9))
        u = low_pass(rng, RUN_IN + 1500 + TEST_LENGTH)
        u[-TEST_LENGTH:] *= 1.2
        yield _split(u, _noisy(respond(u), rng, 0.02))

    u, plain = steps(rng, RUN_IN + 1500 + TEST_LENGTH), second_order(0.78, 0.25)
    yield _split(u, _noisy(second_order(0.78, 0.25, delay=40)(u), rng))
    yield _split(u, _noisy(second_order(0.95, 0.16)(u), rng))  # slow, so a noisy start upsets it
    yield _split(u, _noisy(plain(u), rng) + 5e-4 * np.arange(len(u)))
    with_outliers = _noisy(plain(u), rng)
    with_outliers[rng.choice(len(u) - TEST_LENGTH, 8)] += 4.0
    yield _split(u, with_outliers)
    u = steps(rng, RUN_IN + 8000 + TEST_LENGTH, hold=200)
    yield _split(u, _noisy(second_order(0.995, 0.012)(u), rng))  # oversampled
    u = steps(rng, RUN_IN + 1500 + TEST_LENGTH)
    yield _split(u, _noisy(plain(u) + 0.7 * second_order(0.78, 0.25, delay=50)(u), rng))  # with an echo


def drawn_records(seed=0):
    """Records of the poor kinds that real experiments give: short, disturbed, under feedback, or with linked inputs."""
    rng = np.random.default_rng(seed)
    for draw, count in (_disturbed, 30), (_linked_inputs, 10), (_servo, 8):
        for _ in range(count):
            yield _split(*draw(rng))


def linear_plants(seed=0):
    """An endless supply of inputs, outputs and true terms of second-order plants with noise on the output."""
    rng = np.random.default_rng(seed)
    while True:
        u, delay = steps(rng, 1000), int(rng.integers(1, 5))
        clean = second_order(rng.uniform(0.6, 0.96), rng.uniform(0.1, 0.5), delay)(u)
        yield u, _noisy(clean, rng, rng.choice([0.02, 0.1])), {"y(t-1)", "y(t-2)", f"u(t-{delay})"}


def _disturbed(rng):
    plants = [*NONLINEAR.values(), second_order(0.85, 0.2), lambda u: lfilter([0.12, -0.1], [1, -1.58, 0.588], u)]
    respond, length = plants[rng.integers(len(plants))], RUN_IN + rng.choice([200, 400, 800, 1500]) + TEST_LENGTH
    nearly_binary = 0.7 * np.sign(steps(rng, length, 5)) + 0.2 * steps(rng, length, 50)
    u = rng.choice([steps(rng, length), steps(rng, length, 30), low_pass(rng, length), nearly_binary])
    u[-TEST_LENGTH:] *= rng.choice([1, 1.2])
    load = rng.choice([0, 0.015]) * lfilter([1], [1, -0.9], rng.normal(size=length))
    with_drift = _noisy(respond(u + load), rng, rng.choice([0.01, 0.05, 0.15]), rng.choice([0.7, 0.98]))
    return u, _noisy(with_drift, rng, rng.choice([0.003, 0.03]))


def _linked_inputs(rng):
    length = RUN_IN + rng.choice([150, 300, 600]) + TEST_LENGTH
    shared = steps(rng, length, 20)
    inputs = [0.7 * shared + 0.5 * steps(rng, length, rng.integers(4, 20)) for _ in range(rng.integers(2, 5))]
    y = np.zeros(length)
    for u in inputs:
        respond = second_order(rng.uniform(0.5, 0.9), rng.uniform(0, 0.2), rng.integers(4))
        y += rng.normal() * respond(u + rng.choice([0, 0.3]) * u * inputs[0])
    return np.column_stack(inputs), _noisy(_noisy(y, rng, 0.15, 0.97), rng, 0.03)


def _servo(rng, step=0.2):
    """A mass with dry friction follows one periodic path under PD control. The test adds steps to its force."""
    training, friction = rng.choice([600, 1500]), rng.uniform(0.02, 0.1)
    phase = 2 * np.pi * rng.integers(2, 6) / training * np.arange(RUN_IN + training + TEST_LENGTH)
    path, disturbance = np.sin(phase) + 0.4 * np.sin(3 * phase + rng.uniform(0, 6)), 0.01 * rng.normal(size=len(phase))
    disturbance[-TEST_LENGTH:] += 0.15 * steps(rng, TEST_LENGTH, 20)
    position = speed = 0.0
    u, y = np.zeros((2, len(phase)))
    for t in range(len(phase)):
        y[t] = position + 1e-3 * rng.normal()
        u[t] = 1.5 * (path[t] - y[t] - (y[t] - y[t - 1]) / step) + disturbance[t]
        for _ in range(8):
            speed += step / 8 * (u[t] - 0.5 * speed - friction * np.tanh(100 * speed) + 0.01)
            position += step / 8 * speed
    return u, y


def _noisy(y, rng, share=0.04, pole=0.0):
    noise = lfilter([1], [1, -pole], rng.normal(size=len(y)))
    return y + share * y.std() * noise / noise.std()


def _split(u, y):
    return tuple(narxsweep.as_signals(u[part], y[part]) for part in (np.s_[RUN_IN:-TEST_LENGTH], np.s_[-TEST_LENGTH:]))
