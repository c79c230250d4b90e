"""What training found out about a detector besides its weights."""

import torch
from torch import Tensor, nn

DEFAULT_SCORE_THRESHOLD = 0.3
_COOCCURRING_SCORE_FACTOR = 0.1


class Calibration(nn.Module):
    """Buffers that hooks set. They are in the state dict, so that every loader restores them.

    Attributes:
        score_thresholds: For each class, the score from which a detection is reported.
        is_cooccurring: The classes that the training tags could not tell apart.
        is_inverted: The classes whose heatmaps are no higher inside images than at their borders.
        is_roi_head_untrained: Whether training has not reached the instance head's stage.
    """

    score_thresholds: Tensor
    is_cooccurring: Tensor
    is_inverted: Tensor
    is_roi_head_untrained: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        thresholds = torch.full((num_classes,), DEFAULT_SCORE_THRESHOLD)
        self.register_buffer('score_thresholds', thresholds)
        self.register_buffer('is_cooccurring', torch.zeros(num_classes, dtype=torch.bool))
        self.register_buffer('is_inverted', torch.zeros(num_classes, dtype=torch.bool))
        self.register_buffer('is_roi_head_untrained', torch.tensor(False))

    def get_score_factors(self) -> Tensor:
        """Return K factors that keep a class which the tags could not teach from scoring high."""
        return torch.where(self.is_cooccurring, _COOCCURRING_SCORE_FACTOR, 1.0)
