"""The ensemble model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import MinLen
from scipy.linalg import block_diag

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.models.black_box import BlackBoxModel, Description
from narxsweep.models.ensemble.average import TRIMMED_FRACTION, compute_average, compute_shares, trace_average
from narxsweep.models.ensemble.member import Member
from narxsweep.models.ensemble.steady_state import EnsembleSteadyState
from narxsweep.models.model_file import validate_stored
from narxsweep.models.portable import PortableModel
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.settings import Positive, Whole
from narxsweep.utils.text import format_count

MAX_MATLAB_STEM = 40  # characters of a member's name, to which its helper functions add their own


@dataclass(frozen=True, eq=False, repr=False)
class EnsembleModel(BlackBoxModel):
    """The weighted trimmed mean of the free runs of several models. Its state is the concatenation of theirs.

    Attributes
    ----------
    members : tuple of Member
        Each has a `model`, the index of its `output`, its `weight` and its `family`.
    """

    members: tuple[Member, ...]

    @cached_property
    def n_states(self) -> int:
        return sum(member.model.n_states for member in self.members)

    @cached_property
    def order(self) -> int:
        return max(member.model.order for member in self.members)

    @cached_property
    def max_lag(self) -> int:
        return max(member.model.max_lag for member in self.members)

    def update_state(self, state: Floats, u: Floats) -> Floats:
        return np.concatenate([model.update_state(part, u) for model, part in self._split_state(state)])

    def compute_output(self, state: Floats, u: Floats) -> Floats:
        return self.run_from_state(np.asarray(state, float), np.reshape(u, (1, -1))).output[:, 0]

    def compute_jacobians(self, state: Floats, u: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        a, b, c, d = zip(*(model.compute_jacobians(part, u) for model, part in self._split_state(state)), strict=True)
        values = self._run_members(state, np.reshape(u, (1, -1)))
        shares = np.array(
            [compute_shares(values, self._weights * (self._outputs == i))[:, 0] for i in range(self.n_outputs)]
        )
        return block_diag(*a), np.vstack(b), shares @ block_diag(*c), shares @ np.vstack(d)

    def fit_state(self, window: Signals) -> Floats:
        self.get_stride(window)
        members = ((member.model, self._select_signals(window, member)) for member in self.members)
        return np.concatenate([model.fit_member_state(signals) for model, signals in members])

    def run_from_state(self, state: Floats, inputs: Floats) -> Prediction:
        outputs = self._average(self._run_members(state, inputs))
        is_lost = np.isnan(outputs).any(axis=0)
        return Prediction(outputs, np.ones(outputs.shape, np.bool_), int(is_lost.argmax()) if is_lost.any() else None)

    def compute_deviations(self, signals: Signals, start: int) -> Floats:
        """Each member's weighted distance from the average is a source of error. None exceeds the output's range."""
        runs = np.array([m.model.run_free(self._select_signals(signals, m), start).output[0] for m in self.members])
        distances = np.nan_to_num(runs - self._average(runs)[self._outputs])
        widths = np.ptp(self.get_ranges(), axis=1)[self._outputs, None]
        fractions = self._weights / np.bincount(self._outputs, self._weights)[self._outputs]
        deviations = np.zeros((len(runs), self.n_outputs, len(signals)))
        deviations[np.arange(len(runs)), self._outputs] = np.sqrt(fractions)[:, None] * distances.clip(-widths, widths)
        return deviations

    def create_steady_state(self) -> EnsembleSteadyState:
        return EnsembleSteadyState(self.members, self.description)

    def encode(self) -> dict[str, Any]:
        members = [member._asdict() | {"model": member.model.encode()} for member in self.members]
        return self.encode_family("ensemble", members=members)

    def render_code(self, language: str, identifier: str, is_member: bool = False) -> str:
        members = []
        for index, (model, output, weight, _) in enumerate(self.members):
            name = f"{identifier[:MAX_MATLAB_STEM] if language == 'matlab' else identifier}_member{index}"
            header = model.render_code("h", name, is_member=True) if language in ("c", "h") else ""
            code = model.render_code(language, name, is_member=True).removeprefix(header)
            members.append({"name": name, "output": output, "weight": repr(weight), "header": header, "code": code})
        context = {
            "members": members,
            "weights": self._weights,
            "member_outputs": self._outputs,
            "trim": TRIMMED_FRACTION,
        }
        return self.render_family("ensemble", language, name=identifier, title="An ensemble of models", **context)

    def trace_step(self, casadi: Any, state: list[Any], u: list[Any]) -> tuple[list[Any], list[Any]]:
        steps = [model.trace_step(casadi, part, u) for model, part in self._split_state(state)]
        groups = (np.flatnonzero(self._outputs == output) for output in range(self.n_outputs))
        outputs = [trace_average(casadi, [steps[i][1][0] for i in group], self._weights[group]) for group in groups]
        return [value for next_state, _ in steps for value in next_state], outputs

    def __repr__(self) -> str:
        lines = [f"An ensemble of {format_count(len(self.members), 'model')}, on {self.n_rows:,} rows."]
        for (output, family), count in Counter((member.output, member.family) for member in self.members).items():
            weight = sum(m.weight for m in self.members if (m.output, m.family) == (output, family))
            lines.append(f"  {self.names[output]}: {count} of {family}, with weight {weight:.2f}")
        return self.format_summary(lines)

    @cached_property
    def _weights(self) -> Floats:
        return np.array([member.weight for member in self.members])

    @cached_property
    def _outputs(self) -> Ints:
        return np.array([member.output for member in self.members])

    def _split_state(self, state: Any) -> list[tuple[PortableModel, Any]]:
        stops = np.cumsum([member.model.n_states for member in self.members]).tolist()
        return [(m.model, state[stop - m.model.n_states : stop]) for m, stop in zip(self.members, stops, strict=True)]

    def _select_signals(self, signals: Signals, member: Member) -> Signals:
        values = signals.values[[member.output, *range(self.n_outputs, len(self.names))]]
        return replace(signals, values=values, names=member.model.names, n_other_outputs=0)

    def _run_members(self, state: Floats, inputs: Floats) -> Floats:
        return np.array([model.run_from_state(part, inputs).output[0] for model, part in self._split_state(state)])

    def _average(self, runs: Floats) -> Floats:
        groups = (self._outputs == output for output in range(self.n_outputs))
        return np.array([compute_average(runs[group], self._weights[group]) for group in groups])


@dataclass
class _StoredMember:
    model: dict[str, Any]
    output: Whole
    weight: Positive
    family: str


@dataclass
class _StoredEnsemble:
    members: Annotated[list[_StoredMember], MinLen(1)]


def decode_ensemble(content: dict[str, Any], decode_member: Callable[[dict[str, Any]], PortableModel]) -> EnsembleModel:
    description, stored = Description.from_content(content), validate_stored(_StoredEnsemble, content).members
    members = tuple(Member(decode_member(each.model), each.output, each.weight, each.family) for each in stored)
    shapes = {(member.model.n_outputs, len(member.model.input_names), member.model.decimation) for member in members}
    expected_shape = 1, len(description.names) - description.n_outputs, 1
    if shapes != {expected_shape} or {member.output for member in members} != set(range(description.n_outputs)):
        raise NarxsweepError("The ensemble's members do not match its signals.")
    return EnsembleModel(members, description=description)
