"""Assignment of RoIs to pseudo boxes."""

from dataclasses import dataclass

from mmengine.structures import InstanceData
from torch import Tensor

from ...ops.bboxes import bbox_iou

_FOREGROUND_IOU_THR = 0.5


@dataclass
class AssignResult:
    """For each of N RoIs, the pseudo box with which it has the highest IoU."""

    gt_inds: Tensor
    bboxes: Tensor
    labels: Tensor
    scores: Tensor
    max_overlaps: Tensor

    @property
    def is_foreground(self) -> Tensor:
        return self.max_overlaps >= _FOREGROUND_IOU_THR


def assign_by_max_iou(rois: Tensor, instances: InstanceData) -> AssignResult:
    """Match N×4 RoIs to one or more instances with ``bboxes``, ``labels`` and ``scores``."""
    max_overlaps, inds = bbox_iou(rois, instances.bboxes).max(1)
    return AssignResult(
        inds, instances.bboxes[inds], instances.labels[inds], instances.scores[inds], max_overlaps
    )
