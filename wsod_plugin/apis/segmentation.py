"""Boxes from a click, for the review page."""

import numpy as np
import torch

from ..models.task_modules.segmenter import SAM2Segmenter, is_segmenter_available
from ..ops.masks import compute_mask_bboxes, keep_main_components
from ..utils.files import PathLike
from ..utils.hardware import resolve_device
from ..utils.images import read_image_size

__all__ = ['PointSegmenter', 'is_segmenter_available']


class PointSegmenter:
    """Predicts the box of the object at a point. It uses the embeddings that training cached."""

    def __init__(self, device: str | None = None) -> None:
        self.device, self.segmenter = torch.device(resolve_device(device)), SAM2Segmenter()

    def prepare(self, path: PathLike) -> None:
        """Load the network and embed the image, which takes seconds unless both are cached."""
        self.segmenter.get_network(self.device)
        self.segmenter.embed_image(path, self.device)

    def predict_bboxes(self, path: PathLike, x: float, y: float) -> np.ndarray:
        """Return up to three boxes in the upright image's pixels, by descending confidence."""
        height, width = read_image_size(path)
        point = torch.tensor([[x / width, y / height] * 2]).clamp(0, 1)
        instances = self.segmenter.predict_masks(path, point, self.device)
        order = (instances.iou_scores * instances.stability_scores).argsort(descending=True)
        masks = instances.masks[order]
        bboxes = compute_mask_bboxes(keep_main_components(masks[masks.flatten(1).any(1)]))
        return bboxes.numpy() * np.array([width, height] * 2) / self.segmenter.mask_size
