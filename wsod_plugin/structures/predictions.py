"""What the heads predict. K is the number of classes, N the number of boxes."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class ImagePrediction:
    """An image head's output.

    Attributes:
        tag_scores: K probabilities.
        heatmaps: K×h×w, from a head that provides them.
        proposal_scores: N×K probabilities of the proposals, if the postprocessor requires them.
    """

    tag_scores: Tensor
    heatmaps: Tensor | None = None
    proposal_scores: Tensor | None = None


@dataclass
class ScoredProposals:
    """Scored boxes before NMS, in the original image's pixels.

    Attributes:
        bboxes: N×4.
        scores: N×K.
        tag_scores: K probabilities.
        ensemble_inds: N ids of the ensemble member that each box comes from.
        is_aligned: Whether row i stems from the same proposal in every augmented view of the image.
    """

    bboxes: Tensor
    scores: Tensor
    tag_scores: Tensor
    ensemble_inds: Tensor | None = None
    is_aligned: bool = False
