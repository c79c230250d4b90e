"""The user's boxes as training instances."""

import torch
from mmengine.structures import InstanceData

from ...ops.heatmaps import bboxes_to_masks
from ...structures.bag import Bag

_TRUSTED_WEIGHT = 1.5  # A pseudo box's weight is at most 1.


def convert_trusted_instances(bag: Bag) -> InstanceData:
    """Return ``bag.trusted_instances`` in the form of a pseudo labeler's output."""
    assert bag.trusted_instances is not None
    instances = bag.trusted_instances.cpu()
    instances.scores = torch.full((len(instances.labels),), _TRUSTED_WEIGHT)
    instances.masks = bboxes_to_masks(instances.bboxes, *bag.features.shape[2:]) > 0.25
    return instances
