"""A member of an ensemble."""

from typing import NamedTuple

from narxsweep.models.portable import PortableModel


class Member(NamedTuple):
    """A model of one output from all inputs."""

    model: PortableModel
    output: int
    weight: float
    family: str  # the estimator that it came from
