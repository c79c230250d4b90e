"""The teacher of self-training."""

import copy
from dataclasses import replace
from typing import Any

from mmengine.structures import InstanceData

from ...ops.parts import penalize_parts
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction
from .nms import RegionNMS
from .selection import add_top_instances, filter_by_tags

_PART_PENALTY = 0.25


class Teacher:
    """A frozen copy of an instance head, which detects the objects of an image's known tags.

    It is not a module, so that the detector's parameters and state dict exclude it.
    """

    def __init__(self, head: Any) -> None:
        self.head = copy.deepcopy(head).eval().requires_grad_(False)
        self.nms = RegionNMS(iou_thr=0.4, vote_iou=0.6, nested_score_factor=0.2)

    def detect(self, bag: Bag, image: ImagePrediction) -> InstanceData:
        """Return one or more boxes per tag: on the CPU, in pixels, by descending score."""
        sample, labels = bag.sample.clone(), bag.get_multi_hot_labels(self.head.num_classes)
        sample.set_metainfo({'known_tags': bag.tags})
        candidates = self.head.predict(Bag(bag.features, sample), replace(image, tag_scores=labels))
        scores = penalize_parts(candidates.bboxes, candidates.scores * labels, _PART_PENALTY)
        detections = add_top_instances(*self.nms(replace(candidates, scores=scores)))
        return filter_by_tags(detections.cpu(), bag.tags)
