"""A miner's return type."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Seeds:
    """S pseudo boxes. A miner takes N×4 proposals and their N×T scores for an image's T tags.

    Attributes:
        bboxes: S×4.
        tag_inds: S indices into the T tags.
        scores: S loss weights.
    """

    bboxes: Tensor
    tag_inds: Tensor
    scores: Tensor
