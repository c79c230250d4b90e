"""The interface of pseudo labelers."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from mmengine.structures import InstanceData

from ....ops.bboxes import EPS
from ....ops.heatmaps import bboxes_to_masks, normalize_by_max
from ....structures.bag import Bag
from ....structures.predictions import ImagePrediction
from ..selection import get_class_max_scores, suppress_nested_bboxes
from .instance_memo import InstanceMemo

_MIN_RELABEL_SCORE_RATIO = 0.4  # Of the class's highest score in the image.
_MIN_MASK_ACTIVATION, _MIN_MASK_COVERAGE = 0.3, 0.3


class BasePseudoLabeler(metaclass=ABCMeta):
    """Creates the instances that an instance head trains on, and memoizes them.

    Attributes:
        requires: What it reads from the map head.
    """

    requires: ClassVar[frozenset[str]] = frozenset({'heatmaps'})

    def __init__(self) -> None:
        self._memo = InstanceMemo()

    @abstractmethod
    def __call__(self, bag: Bag, image: ImagePrediction) -> InstanceData:
        """Label an image that has at least one tag.

        Returns:
            On the CPU: ``bboxes`` in cells, ``labels``, ``scores`` (loss weights in [0, 1]) and
            boolean h×w ``masks``.
        """

    def refine_detections(
        self, bag: Bag, image: ImagePrediction, detections: InstanceData
    ) -> InstanceData:
        """Return one instance per object of an image whose tags are known, for ``wsod label``.

        ``detections`` is on the CPU, in the image's pixels, by descending score. The result has
        the same form, and may add ``masks`` that span the whole image at any resolution.
        """
        return suppress_nested_bboxes(detections)

    def relabel(self, bag: Bag, image: ImagePrediction, detections: InstanceData) -> InstanceData:
        """Turn a teacher's detections, as for ``refine_detections``, into ``__call__``'s output.

        A mask is the part of its box where the class's heatmap is high.
        """
        assert image.heatmaps is not None
        max_scores = get_class_max_scores(detections).clamp(min=EPS)
        ratios = detections.scores / max_scores
        bboxes = bag.project_to_cells(detections.bboxes.to(bag.features.device)).cpu()
        instances = InstanceData(
            bboxes=bboxes, labels=detections.labels, scores=max_scores**0.25 * ratios.square()
        )[ratios >= _MIN_RELABEL_SCORE_RATIO]
        heatmaps = normalize_by_max(image.heatmaps.float().cpu()[instances.labels])
        coverages = bboxes_to_masks(instances.bboxes, *heatmaps.shape[1:])
        instances.masks = (heatmaps > _MIN_MASK_ACTIVATION) & (coverages > _MIN_MASK_COVERAGE)
        return instances

    def require_space(self, image_paths: Sequence[str], device: torch.device) -> None:  # noqa: B027
        """Raise ``InputError`` if what it caches for these images does not fit on the disk."""

    def get_instances(
        self,
        bag: Bag,
        predict_image: Callable[[Bag], ImagePrediction],
        memoize: bool,
        detect: Callable[[Bag, ImagePrediction], InstanceData] | None = None,
    ) -> InstanceData:
        """Label any image, by ``relabel`` if a teacher's ``detect`` is given.

        With ``memoize``, the result is reused until ``clear_memo``.
        """
        if not bag.tags:
            return InstanceData(
                bboxes=torch.empty(0, 4),
                labels=torch.empty(0, dtype=torch.long),
                scores=torch.empty(0),
                masks=torch.empty(0, *bag.features.shape[2:], dtype=torch.bool),
            )
        if memoize and (instances := self._memo.load(bag)) is not None:
            return instances
        image = predict_image(bag)
        instances = self.relabel(bag, image, detect(bag, image)) if detect else self(bag, image)
        if memoize:
            self._memo.store(bag, instances)
        return instances

    def clear_memo(self) -> None:
        """Forget the memoized instances. The detector calls this when their source changes."""
        self._memo.clear()
