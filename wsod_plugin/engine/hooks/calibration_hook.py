"""Calibrating a detector at the end of training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...errors import InputError
from ...models.detectors import WeakDetector
from ...ops.heatmaps import compute_border_contrast
from ...utils.parallel import image_map
from ..thresholds import select_score_thresholds
from ..training_images import BagBuilder, create_bag_builder, split_training_inds
from ..unwrap import iterate_leaf_datasets, unwrap_model

_MAX_SCANNED_IMAGES = 20_000
_MIN_HOLDOUT_IMAGES = 10
_MIN_BORDER_CONTRAST = 0.02  # Classes that are localized correctly have 0.1 or more.


@HOOKS.register_module()
class CalibrationHook(Hook):
    """Fills the detector's ``Calibration`` after the last training step.

    Thresholds are chosen on the held-out images of a ``HoldoutSampler``. If there are fewer than
    ten, training images are used.

    Args:
        max_images: The maximum number of images that thresholds are chosen on.
        images_per_class: With a frozen backbone, the map head is calibrated and checked for
            inverted heatmaps on this many images of each class.
    """

    def __init__(self, max_images: int = 100, images_per_class: int = 30) -> None:
        self.max_images, self.images_per_class = max_images, images_per_class

    def before_train(self, runner: Runner) -> None:
        detector, dataset = unwrap_model(runner), runner.train_dataloader.dataset
        if not isinstance(detector, WeakDetector):
            return
        labels = dataset.metainfo.get('cooccurring_labels', [])
        is_cooccurring = [label in labels for label in range(detector.num_classes)]
        detector.calibration.is_cooccurring.copy_(torch.tensor(is_cooccurring))
        heads = [head for head in (detector.tag_head, detector.map_head, detector.roi_head) if head]
        has_boxes = any(getattr(leaf, 'boxes', None) for leaf in iterate_leaf_datasets(dataset))
        if has_boxes and not any(head.uses_trusted_boxes for head in heads):
            names = ' and '.join(type(head).__name__ for head in heads)
            raise InputError(f'{names} cannot learn from boxes. Remove --boxes or change --config.')

    def after_train_iter(self, runner: Runner, *_args: Any, **_kwargs: Any) -> None:
        detector = unwrap_model(runner)
        if not (self.is_last_train_iter(runner) and isinstance(detector, WeakDetector)):
            return
        if build_bag := create_bag_builder(runner):
            detector.eval()
            self._calibrate(detector, runner.train_dataloader, build_bag)
            detector.train()

    def _calibrate(self, detector: WeakDetector, dataloader: Any, build_bag: BagBuilder) -> None:
        train_inds, holdout_inds = split_training_inds(dataloader)
        if detector.map_head and detector.freeze_backbone:
            inds = self._sample_per_class(dataloader.dataset, train_inds[:_MAX_SCANNED_IMAGES])
            with torch.no_grad():
                detector.map_head.calibrate(map(build_bag, inds))
            _flag_inverted_classes(detector, build_bag, inds)
        inds = holdout_inds + (train_inds if len(holdout_inds) < _MIN_HOLDOUT_IMAGES else [])
        _set_score_thresholds(detector, build_bag, inds[: self.max_images])

    def _sample_per_class(self, dataset: Any, inds: Sequence[int]) -> list[int]:
        counts: Counter[int] = Counter()
        selected = []
        for index in inds:
            tags = dataset.get_data_info(index)['tags']
            if any(counts[tag] < self.images_per_class for tag in tags):
                selected.append(index)
                counts.update(tags)
        return selected


def _flag_inverted_classes(detector: WeakDetector, build_bag: BagBuilder, inds: list[int]) -> None:
    @torch.no_grad()
    def compute_contrasts(index: int) -> torch.Tensor:
        bag = build_bag(index)
        heatmaps = detector.predict_image(bag).heatmaps
        labels = bag.get_multi_hot_labels(detector.num_classes)
        if heatmaps is None:
            return 0 * labels
        return (compute_border_contrast(heatmaps) - _MIN_BORDER_CONTRAST) * labels

    if inds:
        contrasts = image_map(compute_contrasts, inds, 'Checking heatmaps')
        detector.calibration.is_inverted.copy_(torch.stack(contrasts).sum(0) < 0)


def _set_score_thresholds(detector: WeakDetector, build_bag: BagBuilder, inds: list[int]) -> None:
    @torch.no_grad()
    def predict_top_scores(index: int) -> torch.Tensor:
        bag = build_bag(index)
        scores = detector.predict_candidates(bag)[0].scores.float()
        top_scores = torch.nn.functional.pad(scores, (0, 0, 0, 1)).amax(0)
        return torch.stack([top_scores, bag.get_multi_hot_labels(detector.num_classes)]).cpu()

    top_scores, labels = torch.stack(image_map(predict_top_scores, inds, 'Thresholds'), 1).numpy()
    if labels.any():
        # A cooccurring class's reduced scores must not lower its threshold with them.
        factors = detector.calibration.get_score_factors().cpu().numpy()
        thresholds = select_score_thresholds(top_scores / factors, labels > 0)
        detector.calibration.score_thresholds.copy_(torch.from_numpy(thresholds))
