"""Rewriting a pipeline so that cached features replace the pixel transforms and frozen layers."""

import functools
import hashlib
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform, Compose, LoadImageFromFile
from mmdet.datasets.transforms import LoadAnnotations, RandomFlip

from ..datasets.transforms import LoadUprightImage, NcutSubImages, PackTagInputs, ResizeToGrid
from ..datasets.transforms.pixels import ResultsDict, get_homography_matrix
from ..datasets.transforms.sub_images import CropSubImages
from ..utils.cache import Cache, Entry
from ..utils.files import compute_file_digest
from .device_features import DeviceFeatureStore

_CACHE_VERSION = 2


class CachedFeatures(BaseTransform):
    """Adds the frozen layers' ``features``, and the geometry that ``transforms`` would record.

    Args:
        transforms: Deterministic pixel transforms, and at most one horizontal ``RandomFlip``.
        detector: A ``WeakDetector`` with a frozen backbone or prefix.

    Attributes:
        device_store: If it is set, ``transform`` reads each entry from the disk only once.
    """

    needs_pixels = False

    def __init__(self, transforms: list[Any], detector: Any) -> None:
        self.preprocessor, self.backbone = (
            detector.data_preprocessor,
            detector.get_frozen_backbone(),
        )
        self.flip_prob = sum(t.prob for t in transforms if type(t) is RandomFlip)
        unflipped = [t for t in transforms if type(t) is not RandomFlip]
        flipped = [RandomFlip(prob=1.0) if type(t) is RandomFlip else t for t in transforms]
        self.pipelines = {False: Compose(unflipped), True: Compose(flipped)}
        self.has_crops = any(isinstance(t, CropSubImages) for t in transforms)
        statistics = [self.preprocessor.mean.tolist(), self.preprocessor.std.tolist()]
        settings = [_CACHE_VERSION, repr(unflipped), statistics, self.backbone.compute_digest()]
        self.cache = Cache('features', settings)
        self.device_store: DeviceFeatureStore | None = None

    @property
    def flips(self) -> list[bool]:
        """The values of ``flip`` that have a nonzero probability."""
        return [flip for flip in (False, True) if self.flip_prob != (not flip)]

    def get_key(self, results: ResultsDict, flip: bool) -> str:
        """Return the cache key of one view of the image."""
        key = compute_file_digest(results['img_path']) + '-flipped' * flip
        if self.has_crops:
            key += '-' + hashlib.sha256(results['sub_image_bboxes'].tobytes()).hexdigest()[:16]
        return key

    def fetch_entry(self, results: ResultsDict, flip: bool) -> Entry:
        """Return the cache entry of one view of the image, computing it if necessary."""

        def compute_entry() -> Entry:
            inputs = {key: results.get(key) for key in ('img_path', 'sub_image_bboxes')}
            outputs = self.pipelines[flip](inputs)
            images = torch.from_numpy(np.ascontiguousarray(outputs['img']))
            images = images.view(-1, *images.shape[-3:]).movedim(3, 1)
            return {
                'features': self.backbone(self.preprocessor.normalize(images)).movedim(1, 3),
                'shapes': torch.tensor([outputs['ori_shape'], outputs['img_shape']]),
                'matrix': torch.from_numpy(get_homography_matrix(outputs)),
            }

        return self.cache.fetch(self.get_key(results, flip), compute_entry)

    def transform(self, results: ResultsDict) -> ResultsDict:
        flip = bool(self.flip_prob and np.random.rand() < self.flip_prob)
        load = functools.partial(self.fetch_entry, results, flip)
        store = self.device_store
        entry = store.fetch(self.get_key(results, flip), load) if store else load()
        ori_shape, img_shape = map(tuple, entry['shapes'].tolist())
        return {
            **results,
            'features': entry['features'],
            'flip': flip,
            'ori_shape': ori_shape,
            'img_shape': img_shape,
            'scale_factor': tuple(np.divide(img_shape, ori_shape)[::-1].tolist()),
            'homography_matrix': entry['matrix'].numpy(),
        }


def load_images_upright(transforms: list[Any]) -> list[Any]:
    """Replace a default ``LoadImageFromFile`` by ``LoadUprightImage``.

    Configs name mmcv's loader because mmdet's tools look for it. Ours also reads HEIC, transparent
    and 16-bit images, as the proposal generators do.
    """
    default = repr(LoadImageFromFile())
    return [
        LoadUprightImage() if type(t) is LoadImageFromFile and repr(t) == default else t
        for t in transforms
    ]


def optimize_pipeline(transforms: list[Any], detector: Any) -> list[Any]:
    """Return the transforms, with cached features instead of pixels where that is equivalent.

    That requires frozen layers, and pixel transforms that are known to be deterministic apart from
    a horizontal flip.
    """
    transforms = load_images_upright(transforms)
    if not (transforms and isinstance(transforms[-1], PackTagInputs)):
        return transforms
    pixel_transforms, other_transforms = [], []
    for transform in transforms[:-1]:
        if isinstance(transform, NcutSubImages):
            other_transforms.append(transform.group_proposals)
            pixel_transforms += [transform.crop] if transform.crop else []
        elif not getattr(transform, 'needs_pixels', True):
            other_transforms.append(transform)
        elif type(transform) is not LoadAnnotations:  # PackTagInputs does not read its output.
            pixel_transforms.append(transform)
    is_cacheable = (
        pixel_transforms
        and all(map(_is_cacheable, pixel_transforms))
        and sum(type(transform) is RandomFlip for transform in pixel_transforms) <= 1
        and hasattr(detector, 'get_frozen_backbone')
        and detector.get_frozen_backbone()
    )
    if not is_cacheable:
        return transforms
    features = CachedFeatures(pixel_transforms, detector)
    if features.has_crops:  # The crops depend on the proposals.
        return [*other_transforms, features, transforms[-1]]
    return [features, *other_transforms, transforms[-1]]


def _is_cacheable(transform: Any) -> bool:
    if type(transform) is RandomFlip:
        return transform.direction == 'horizontal' and isinstance(transform.prob, float)
    if type(transform) is ResizeToGrid:
        return not transform.is_random
    return type(transform) in (LoadUprightImage, CropSubImages)
