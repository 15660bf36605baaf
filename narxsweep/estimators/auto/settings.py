"""The settings of the default method, and the names of its stages."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from narxsweep.search.algorithms.exchange import Exchange
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, Probability, Whole

Stage = Literal[
    "feedback",
    "spikes",
    "delays",
    "decimation",
    "drift",
    "screening",
    "linear",
    "criterion",
    "growth",
    "cross_validation",
    "clipping",
]
SkippedStages = Stage | list[Stage] | None


def list_stages(skip: SkippedStages) -> list[Stage]:
    return [skip] if isinstance(skip, str) else list(skip or ())


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    """The settings that `Validated` documents."""

    restarts: Whole = Exchange.restarts
    n_terms: Count | None = None
    max_terms: Count | None = None
    significance: Probability = 0.002
    skip: Annotated[SkippedStages, NEUTRAL_DEFAULT] = None

    def runs_stage(self, stage: Stage) -> bool:
        return stage not in list_stages(self.skip)

    def without_stages(self, *stages: Stage) -> Self:
        return replace(self, skip=[*list_stages(self.skip), *stages])
