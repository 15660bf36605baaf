"""Published measurements. The first line of each docstring is the credit that users see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from narxsweep.data.in_memory import make_default_names
from narxsweep.data.signals import Dataset, Signals
from narxsweep.datasets.download import fetch_file
from narxsweep.datasets.perturbation import accept_perturbations
from narxsweep.datasets.published_files import FILES
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, Fraction

TwoOutputIndex = Annotated[int, Ge(0), Le(1)]
OtherOutputsFlag = Annotated[bool, NEUTRAL_DEFAULT]  # whether the other outputs' lags are candidates too
SILVERBOX_TESTS = {"multisine": (105712, 127400), "arrow": (100, 40575), "arrow_no_extrapolation": (100, 32100)}


@accept_perturbations
def gas_furnace(*, holdout: Annotated[Fraction | None, NEUTRAL_DEFAULT] = None) -> Dataset:
    """Gas rate to % CO2. Box and Jenkins, Series J (a CC BY-SA 4.0 copy)."""
    signals = _read_file("gas_furnace.csv", [0], 1, sample_time=9.0)
    return _split_signals(signals, 1 - holdout) if holdout else Dataset(signals)


@accept_perturbations
def motor_generator(*, decimate: Count = 500) -> Dataset:
    """A DC motor and generator. Lacerda, Almeida and Martins 2017 (MIT)."""
    values = np.stack([_read_file("y_cc.csv", [], 0).y, _read_file("x_cc.csv", [], 0).y])
    return Dataset(Signals(values[:, ::decimate].copy(), make_default_names(1)), usually_halved=True)


@accept_perturbations
def cascaded_tanks() -> Dataset:
    """Pump voltage to water level. Schoukens, Mattsson, Wigren and Noël (reported as CC BY-SA 4.0)."""
    train, test = (
        _read_file("dataBenchmark.csv", [f"u{part}"], f"y{part}", sample_time=4.0) for part in ("Est", "Val")
    )
    return Dataset(train, test)


@accept_perturbations
def silverbox(
    *, test: Annotated[Literal["multisine", "arrow", "arrow_no_extrapolation"], NEUTRAL_DEFAULT] = "multisine"
) -> Dataset:
    """An electronic Duffing oscillator. Wigren and Schoukens 2013."""
    signals = _read_file("SNLS80mV.csv", ["V1"], "V2", sample_time=1 / 610.35)
    return Dataset(signals.between(40650, 105712), signals.between(*SILVERBOX_TESTS[test]))


@accept_perturbations
def wiener_hammerstein() -> Dataset:
    """A static nonlinearity between two filters. Schoukens, Suykens and Ljung 2009."""
    signals = _read_file("WienerHammerBenchMark.mat", ["uBenchMark"], "yBenchMark", sample_time=1 / 51200)
    return Dataset(signals.between(5200, 105200), signals.between(105200, 184000))


@accept_perturbations
def buck_converter() -> Dataset:
    """A DC-DC converter. Data of the SysIdentPy book (MIT)."""
    return _read_train_and_test("buck_id.csv", "buck_valid.csv", "input", "y", sample_time=1e-5)


@accept_perturbations
def hair_dryer() -> Dataset:
    """Heater voltage to air temperature. DaISy (De Moor, ed.)."""
    return Dataset(_read_file("dryer.dat", [0], 1), usually_halved=True)


@accept_perturbations
def glass_furnace(*, output: Annotated[int, Ge(0), Le(5)] = 0, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """Two burners and a ventilator to one of six temperatures. DaISy (De Moor, ed.)."""
    return Dataset(_read_outputs("furnace.dat", [1, 2, 3], range(4, 10), output, other_outputs), usually_halved=True)


@accept_perturbations
def emps() -> Dataset:
    """Motor voltage to position in an electro-mechanical positioning system. Janot, Gautier and Brunot."""
    return _read_train_and_test("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat", "vir", "qm", sample_time=0.001)


@accept_perturbations
def coupled_drives_low() -> Dataset:
    """Motor voltage to pulley speed in coupled electric drives, first record. Wigren and Schoukens 2017."""
    return _split_signals(_read_file("DATAUNIF.MAT", ["u11"], "z11"), 0.8)


@accept_perturbations
def coupled_drives_high() -> Dataset:
    """Motor voltage to pulley speed in coupled electric drives, second record. Wigren and Schoukens 2017."""
    return _split_signals(_read_file("DATAUNIF.MAT", ["u12"], "z12"), 0.8)


@accept_perturbations
def winding(*, output: TwoOutputIndex = 0, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """Five inputs of an industrial winding process to one of two tensions. DaISy (De Moor, ed.)."""
    return _split_signals(_read_outputs("winding.mat", range(5), [5, 6], output, other_outputs), 2 / 3)


@accept_perturbations
def power_plant(*, output: Annotated[int, Ge(0), Le(2)] = 0, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """Five inputs of a power plant to one of three outputs. DaISy (De Moor, ed.)."""
    return _split_signals(_read_outputs("powplant.mat", range(1, 6), range(6, 9), output, other_outputs), 2 / 3)


@accept_perturbations
def thermic_wall() -> Dataset:
    """Two temperatures to the heat flow through a wall. DaISy (De Moor, ed.)."""
    return _split_signals(_read_file("thermic.mat", [0, 1], 2), 2 / 3)


@accept_perturbations
def heating_system() -> Dataset:
    """Drive voltage to temperature in a heating system. DaISy (De Moor, ed.)."""
    return _split_signals(_read_file("heating.mat", [1], 2, sample_time=2.0), 0.6)


@accept_perturbations
def flexible_structure(
    *, output: Annotated[int, Ge(0), Le(27)] = 0, other_outputs: OtherOutputsFlag = False
) -> Dataset:
    """Two inputs of a flexible structure to one of 28 outputs. DaISy (De Moor, ed.)."""
    return _split_signals(_read_outputs("flexibleStructure.mat", [0, 1], range(2, 30), output, other_outputs), 2 / 3)


@accept_perturbations
def cstr(*, output: TwoOutputIndex = 0, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """A continuous stirred tank reactor, simulated by its authors. DaISy (De Moor, ed.)."""
    return _split_signals(_read_outputs("cstr.mat", [1], [2, 3], output, other_outputs, sample_time=0.1), 2 / 3)


@accept_perturbations
def wing_flutter() -> Dataset:
    """Flutter of a wing. DaISy (De Moor, ed.)."""
    return Dataset(_read_file("flutter.dat", [0], 1), usually_halved=True)


@accept_perturbations
def hydraulic_actuator() -> Dataset:
    """Valve opening to oil pressure in a hydraulic actuator. As distributed with Dai's RGP."""
    return Dataset(_read_file("actuator.mat", ["u"], "p"), usually_halved=True)


@accept_perturbations
def uppsala_tanks(*, output: TwoOutputIndex = 1, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """Pump voltage to the level in one of two tanks, by default the second. As distributed with Dai's RGP."""
    return Dataset(_read_outputs("tank.mat", ["u"], ["y_0", "y_1"], output, other_outputs), usually_halved=True)


@accept_perturbations
def pilot_plant() -> Dataset:
    """A pilot plant. Antonio H. Ribeiro (MIT)."""
    return _read_train_and_test("training_set.csv", "test_set.csv", "input", "output", sample_time=10.0)


@accept_perturbations
def f16() -> Dataset:
    """An excerpt of an F-16's ground vibration test, not the official split. Noël and Schoukens 2017 (an MIT copy)."""
    return Dataset(_read_file("f-16.txt", [0, 1], 2), usually_halved=True)


@accept_perturbations
def two_heaters(*, output: TwoOutputIndex = 0, other_outputs: OtherOutputsFlag = False) -> Dataset:
    """Two heaters to one of two temperatures. APMonitor (Apache-2.0)."""
    return _split_signals(_read_outputs("tclab.txt", [1, 2], [3, 4], output, other_outputs, sample_time=1.0), 0.75)


@accept_perturbations
def ball_and_hoop() -> Dataset:
    """A ball in a hoop, driven by random steps. The helonayala/sysid repository (Unlicense)."""
    return _split_signals(_read_file("randomStepSequence.mat", ["u"], "y", sample_time=0.1), 2 / 3)


def _read_file(name: str, inputs: Sequence[str | int], output: str | int, sample_time: float | None = None) -> Signals:
    from narxsweep.data.files import read_signals

    values = read_signals(fetch_file(FILES[name]), inputs, output, time=False).values
    return Signals(values, make_default_names(len(inputs)), sample_time=sample_time)


def _read_outputs(
    name: str,
    inputs: Sequence[str | int],
    outputs: Sequence[str | int],
    output: int,
    with_others: bool,
    sample_time: float | None = None,
) -> Signals:
    if not with_others:
        return _read_file(name, inputs, outputs[output], sample_time)
    signals = _read_file(name, [*outputs[1:], *inputs], outputs[0], sample_time)
    names = make_default_names(len(inputs), len(outputs))
    return replace(signals, names=names, n_other_outputs=len(outputs) - 1).for_output(output)


def _read_train_and_test(train: str, test: str, input: str, output: str, sample_time: float) -> Dataset:
    return Dataset(_read_file(train, [input], output, sample_time), _read_file(test, [input], output, sample_time))


def _split_signals(signals: Signals, train_fraction: float) -> Dataset:
    """Return a data set with the first `train_fraction` of the samples for training and the rest for testing."""
    n_train = int(len(signals) * train_fraction)
    return Dataset(signals.between(0, n_train), signals.between(n_train, len(signals)))
