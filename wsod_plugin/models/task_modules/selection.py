"""Selection among an image's detections. Inputs and outputs are sorted by descending score."""

import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ...ops.bboxes import EPS, bbox_area, bbox_intersection, bbox_iou

_NESTING_THR = 0.8
_SHARED_IOU_THR = 0.7


def sort_by_score(instances: InstanceData) -> InstanceData:
    """Return a copy by descending score. Ties keep their order."""
    return instances[instances.scores.argsort(descending=True, stable=True)]


def add_top_instances(detections: InstanceData, top_instances: InstanceData) -> InstanceData:
    """Add the top box of each class that has no detection."""
    missing = top_instances[~torch.isin(top_instances.labels, detections.labels)]
    return sort_by_score(InstanceData.cat([detections, missing]))


def get_class_max_scores(instances: InstanceData) -> Tensor:
    """Return for each instance the highest score among those of its class."""
    is_same_class = instances.labels[:, None] == instances.labels
    return F.pad(is_same_class * instances.scores, (0, 1)).amax(1)


def suppress_nested_bboxes(
    detections: InstanceData, relative_score_thr: float = 0.5
) -> InstanceData:
    """Keep one box per object.

    A box is kept if it scores at least ``relative_score_thr`` times its class's highest score, and
    neither lies in nor encloses a kept box of its class.
    """
    if len(detections) == 0:
        return detections
    is_same_class = detections.labels[:, None] == detections.labels
    min_scores = relative_score_thr * get_class_max_scores(detections)
    areas = bbox_area(detections.bboxes).clamp(min=EPS)
    intersections = bbox_intersection(detections.bboxes, detections.bboxes)
    is_nested = (intersections > _NESTING_THR * areas[:, None].minimum(areas)) & is_same_class
    is_duplicate = is_nested.tolist()
    keep: list[int] = []
    for index in (detections.scores >= min_scores).nonzero()[:, 0].tolist():
        if not any(is_duplicate[index][earlier] for earlier in keep):
            keep.append(index)
    return detections[keep]


def rescore_shared_objects(instances: InstanceData, factor: float) -> InstanceData:
    """Give each object one class, and multiply its other classes' scores by ``factor``.

    Boxes with an IoU above 0.7 are one object. Every class is known to be present, so each first
    takes an object of its own, by the assignment with the highest product of scores. A remaining
    object takes its highest-scoring class. The input is on the CPU, and need not be sorted.
    """
    instances = sort_by_score(instances)
    classes, class_inds = instances.labels.unique(return_inverse=True)
    if len(classes) < 2:
        return instances
    is_shared = bbox_iou(instances.bboxes, instances.bboxes) > _SHARED_IOU_THR
    # An object is identified by its highest-scoring box.
    object_inds = is_shared.fill_diagonal_(True).byte().argmax(1)
    table = instances.scores.new_zeros(len(classes) * len(instances))
    table.scatter_reduce_(0, class_inds * len(instances) + object_inds, instances.scores, 'amax')
    table = table.view(len(classes), -1)
    winners = table.argmax(0)
    for row, column in zip(*linear_sum_assignment(-(table + EPS).log().numpy()), strict=True):
        if table[row, column] > 0:
            winners[column] = int(row)
    is_winner = winners[object_inds] == class_inds
    instances.scores = instances.scores.where(is_winner, factor * instances.scores)
    return sort_by_score(instances)


def filter_by_tags(detections: InstanceData, tags: list[int]) -> InstanceData:
    """Return the detections of the classes in ``tags``."""
    is_tagged = torch.isin(detections.labels, detections.labels.new_tensor(tags))
    return detections[is_tagged]
