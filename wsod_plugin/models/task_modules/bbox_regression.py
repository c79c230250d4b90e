"""Regression of RoIs toward their seeds."""

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from torch import Tensor

from ...ops.tensor_utils import new_tensor_async
from .assigner import AssignResult

_MIN_SIDE = 1e-2
_TARGET_STDS = (0.1, 0.1, 0.2, 0.2)


def _get_centers_and_sides(bboxes: Tensor) -> tuple[Tensor, Tensor]:
    sides = (bboxes[:, 2:] - bboxes[:, :2]).clamp(min=_MIN_SIDE)
    return bboxes[:, :2] + sides / 2, sides


class BBoxRegression:
    """Fast R-CNN's regression, class-agnostic."""

    def __init__(self) -> None:
        self.coder = DeltaXYWHBBoxCoder(target_stds=_TARGET_STDS)

    def loss(self, bbox_preds: Tensor, rois: Tensor, assign_result: AssignResult | None) -> Tensor:
        """Return the smooth L1 loss of the foreground RoIs, weighted by their seeds' scores."""
        if assign_result is None:
            return 0 * bbox_preds.sum()
        targets = self.encode(rois, assign_result.bboxes)
        losses = F.smooth_l1_loss(bbox_preds, targets, reduction='none').sum(1)
        return (losses * assign_result.scores * assign_result.is_foreground).mean()

    def encode(self, rois: Tensor, bboxes: Tensor) -> Tensor:
        """Return the deltas from N×4 RoIs to N×4 boxes. The coder's would synchronize a GPU."""
        (roi_centers, roi_sides), (centers, sides) = map(_get_centers_and_sides, (rois, bboxes))
        deltas = torch.cat([(centers - roi_centers) / roi_sides, (sides / roi_sides).log()], dim=1)
        return deltas / new_tensor_async(_TARGET_STDS, deltas)

    def decode(self, rois: Tensor, bbox_preds: Tensor) -> Tensor:
        """Apply N×4 deltas to N×4 RoIs."""
        return self.coder.decode(rois, bbox_preds)
