"""What MRCA adds at the top of the summary, beside the totals of its arrays."""

from typing import Any, NotRequired, TypedDict

from ..sampling import SamplingFindings


class SpaceFindings(TypedDict):
    space: str | None
    space_reason: str
    coverage: float
    probe_loss: dict[str, Any] | None
    """What PCA or a projection has lost, where one was asked for."""


class ScoreFindings(TypedDict):
    class_weight: str | None
    """The weighting that was used: "balanced", or None for the paper's."""
    mri_chance_error: float
    sampling: dict[str, SamplingFindings]


class MrcaFindings(SpaceFindings, ScoreFindings):
    model_loss_left: NotRequired[float]
    """With a projection, the quick model's figure, to which its MRI is held."""
