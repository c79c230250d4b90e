"""A sampler that reserves images for choosing score thresholds."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS

from .samplers import BoundedEpochSampler

_MAX_TRUSTED_REPEATS = 10


@DATA_SAMPLERS.register_module()
class HoldoutSampler(BoundedEpochSampler):
    """Never samples the held-out images, and oversamples those with trusted boxes.

    Args:
        dataset: A tag data set.
        holdout_ratio: The fraction of the images that is held out.
        max_holdout: The maximum number of held-out images.
        min_class_images: An image is not held out if that would leave one of its classes, or the
            images without tags, with fewer training images than this.
        trusted_ratio: Images with trusted boxes are repeated until they are about this fraction.
        **options: For ``BoundedEpochSampler``.

    Attributes:
        holdout_inds: The indices that ``CalibrationHook`` chooses thresholds on.
    """

    def __init__(
        self,
        dataset: Any,
        holdout_ratio: float = 0.1,
        max_holdout: int = 100,
        min_class_images: int = 20,
        trusted_ratio: float = 0.3,
        **options: Any,
    ) -> None:
        image_tags, trusted_inds = [], set()
        for index in range(len(dataset)):
            info = dataset.get_data_info(index)
            image_tags.append(info['tags'] or [-1])
            if 'trusted_instances' in info:
                trusted_inds.add(index)
        # The selection ignores the trusted boxes, so that a model which is retrained with more of
        # them has still not trained on its held-out images.
        counts = Counter(tag for tags in image_tags for tag in tags)
        num_holdout = min(max_holdout, int(holdout_ratio * len(dataset)))
        selected_inds: list[int] = []
        for index in np.random.default_rng(0).permutation(len(dataset)).tolist():
            if len(selected_inds) == num_holdout:
                break
            if all(counts[tag] > min_class_images for tag in image_tags[index]):
                selected_inds.append(index)
                counts.subtract(image_tags[index])
        self.holdout_inds = [index for index in selected_inds if index not in trusted_inds]
        tagged_inds = set(range(len(dataset))) - trusted_inds - set(selected_inds)
        num_trusted = trusted_ratio / (1 - trusted_ratio) * len(tagged_inds)
        repeats = np.clip(round(num_trusted / max(len(trusted_inds), 1)), 1, _MAX_TRUSTED_REPEATS)
        self.train_inds = sorted([*tagged_inds, *list(trusted_inds) * repeats])
        super().__init__(self.train_inds, **options)

    def __iter__(self) -> Iterator[int]:
        return (self.train_inds[index] for index in super().__iter__())
