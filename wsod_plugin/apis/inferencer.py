"""Running a trained model on files, directories, arrays and PIL images."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from PIL import Image, ImageOps

from ..engine.cached_features import optimize_pipeline
from ..errors import InputError
from ..models.detectors import WeakDetector
from ..models.task_modules.selection import (
    add_top_instances,
    filter_by_tags,
    get_class_max_scores,
    suppress_nested_bboxes,
)
from ..ops.heatmaps import normalize_by_max
from ..ops.polygons import mask_to_polygons
from ..structures.results import ImageResult
from ..utils.allocator import set_malloc_thresholds
from ..utils.files import PathLike
from ..utils.hardware import resolve_device
from ..utils.images import check_bgr, convert_to_bgr, list_images
from ..utils.parallel import image_map
from ..utils.sequences import MappedSequence, RecordPacker
from .loading import load_model

Input = PathLike | np.ndarray | Image.Image
_FAST_TOKEN_RATIOS = (1, 0.75, 0.55, 0.42, 0.33, 0.33)
_CPU_TOKEN_RATIOS = (1, 0.9, 0.8, 0.72, 0.72, 0.72)


class WSODInferencer:
    """A trained model, in the manner of mmdet's ``DetInferencer``.

    Args:
        run: A work directory, a checkpoint, or the name of a shipped model.
        config: A config to use instead of the checkpoint's own description.
        device: 'cpu', 'cuda' or 'cuda:N'. The default is a GPU if there is one.
        fast: True merges most tokens of a ViT backbone, which halves its arithmetic, and False
            none. None merges 28% of a frozen DINOv2's on a CPU, unless the model sets a precision.

    Attributes:
        classes: The names that the labels index.
        score_thresholds: For each class, the score from which training suggests to keep a box.
        token_ratios: The backbone's setting of that name, if ``fast`` has changed it.
    """

    def __init__(
        self,
        run: PathLike = 'voc',
        config: PathLike | None = None,
        device: str | None = None,
        *,
        fast: bool | None = None,
    ) -> None:
        set_malloc_thresholds()
        device = resolve_device(device)
        self.model = load_model(run, config)
        self.classes, self.score_thresholds = self.model.classes, self.model.score_thresholds
        self.detector: Any = self.model.detector.to(device)
        backbone: Any = getattr(self.detector, 'backbone', None)
        if fast and not getattr(backbone, 'is_plain_vit', False):
            raise InputError(f'--fast needs a model on a plain ViT, which {run} is not.')
        self.token_ratios = _select_token_ratios(self.detector, device, fast)
        if self.token_ratios:
            backbone.token_ratios = self.token_ratios
        if isinstance(self.detector, WeakDetector):
            self.detector.get_frozen_backbone()  # Built now, and not by several threads at once.

    def __call__(self, inputs: Input | Iterable[Input], score_thr: float = 0) -> dict[str, Any]:
        """Detect in image files, directories of them, PIL images or H×W×3 BGR uint8 arrays.

        Returns:
            ``{'predictions': [...]}``: for each image, its ``img_path`` and the lists ``bboxes``,
            ``scores`` and ``labels``, by descending score.

        Raises:
            InputError: If an image is unreadable.
        """
        is_single = isinstance(inputs, str | os.PathLike | np.ndarray | Image.Image)
        images: list[Any] = []
        for item in [inputs] if is_single else inputs:  # type: ignore[union-attr]
            images += list_images(item) if isinstance(item, str | os.PathLike) else [item]
        results = image_map(lambda image: self.detect(image, score_thr), images, 'Detecting')
        return {
            'predictions': [
                {
                    'img_path': result.path and str(result.path),
                    'bboxes': result.bboxes.tolist(),
                    'scores': result.scores.tolist(),
                    'labels': result.labels.tolist(),
                }
                for result in results
            ]
        }

    def detect(self, image: Input, score_thr: float = 0) -> ImageResult:
        """Return one image's detections and each class's top box, from ``score_thr`` up."""
        transforms = self.model.pipeline.transforms
        if isinstance(image, str | os.PathLike):
            results: dict[str, Any] = {'img_path': os.fspath(image)}
        elif isinstance(image, np.ndarray | Image.Image):
            if isinstance(image, Image.Image):
                image = convert_to_bgr(ImageOps.exif_transpose(image))
            check_bgr(image)
            size = image.shape[:2]
            results = {'img': image, 'img_path': None, 'img_shape': size, 'ori_shape': size}
            transforms = transforms[1:]  # The first would load a file.
        else:
            raise InputError(f'Expected a path, a PIL image or a BGR array, not {type(image)}.')
        sample = self._predict(Compose(transforms), results)
        detections = sample.pred_instances
        if 'top_instances' in sample:
            detections = add_top_instances(detections, sample.top_instances)
        # 1 if the highest score is 0 or 1, and 0 if it is one half.
        certainty = abs(2 * min(max(detections.scores.tolist(), default=0), 1) - 1)
        return _build_result(sample, detections[detections.scores >= score_thr], certainty)

    def label(self, items: Sequence[dict[str, Any]]) -> Sequence[ImageResult]:
        """Return one box per object of each data info's ``tags``, or its ``trusted_instances``.

        It uses the feature cache. Cooccurring classes get no boxes.
        """
        pipeline = Compose(optimize_pipeline(self.model.pipeline.transforms, self.detector))

        def label_image(item: dict[str, Any]) -> ImageResult:
            if 'trusted_instances' in item:
                return build_trusted_result(item, item['trusted_instances'])
            tags = [tag for tag in item['tags'] if tag not in self.model.cooccurring_labels]
            results = {
                key: value for key, value in item.items() if key in ('img_path', 'proposals')
            }
            sample = self._predict(pipeline, {**results, 'tags': tags, 'known_tags': tags})
            detections = sample.pred_instances
            if not isinstance(self.detector, WeakDetector):
                detections = suppress_nested_bboxes(filter_by_tags(detections, tags))
            certainty = min(get_class_max_scores(detections).tolist(), default=1)
            return _build_result(sample, detections, certainty)

        packer = RecordPacker()
        packed = image_map(lambda item: packer.pack(label_image(item)), items, 'Labelling')
        return MappedSequence(packer.unpack, packed)

    @torch.no_grad()
    def _predict(self, pipeline: Compose, results: dict[str, Any]) -> Any:
        return self.detector.test_step(pseudo_collate([pipeline({'img_id': 0, **results})]))[0]


def _select_token_ratios(detector: Any, device: str, fast: bool | None) -> Sequence[float] | None:
    if fast is not None:
        return _FAST_TOKEN_RATIOS if fast else None
    is_eligible = (
        isinstance(detector, WeakDetector)
        and detector.freeze_backbone
        and (device, detector.precision) == ('cpu', 'auto')
        and getattr(detector.backbone, 'is_dinov2', False)
        and not detector.backbone.token_ratios
        and torch.__version__ >= '2.4'  # In 2.1, attention with a bias is too slow to gain.
    )
    return _CPU_TOKEN_RATIOS if is_eligible else None


def _build_result(sample: Any, detections: InstanceData, certainty: float) -> ImageResult:
    # The arrays are copies, because a view would keep its tensor and that one's storage alive.
    detections, (height, width) = detections.cpu().numpy(), sample.ori_shape
    result = ImageResult(
        Path(sample.img_path) if sample.img_path else None,
        height,
        width,
        bboxes=detections.bboxes.copy(),
        scores=detections.scores.copy(),
        labels=detections.labels.copy(),
        certainty=certainty,
    )
    if 'tag_scores' in sample:
        result.tag_scores = sample.tag_scores.float().cpu().numpy().copy()
    if 'masks' in detections:
        result.polygons = [mask_to_polygons(mask, height, width) for mask in detections.masks]
    if sample.get('heatmap_labels'):
        heatmaps = (255 * normalize_by_max(sample.heatmaps)).byte().cpu().numpy()
        pairs = zip(sample.heatmap_labels, heatmaps, strict=True)
        result.heatmaps = {label: array.copy() for label, array in pairs if label in result.labels}
    return result


def build_trusted_result(item: dict[str, Any], instances: list[dict[str, Any]]) -> ImageResult:
    """Return the result of a data info whose boxes are ``instances``, and not the model's."""
    return ImageResult(
        Path(item['img_path']),
        item['height'],
        item['width'],
        bboxes=np.array([instance['bbox'] for instance in instances], float).reshape(-1, 4),
        scores=np.ones(len(instances)),
        labels=np.array([instance['bbox_label'] for instance in instances], int),
        is_trusted=True,
    )
