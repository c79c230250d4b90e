"""A segmenter without weights, for the generated scenes."""

import cv2
import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from scipy import ndimage

from wsod_plugin.utils.images import read_image


@MODELS.register_module(force=True)
class ColorSegmenter:
    """Returns the connected saturated area, or else the background, at each prompt's center."""

    __module__ = (
        'wsod_plugin.tests'  # A checkpoint's description may name only the package's types.
    )
    mask_size = 64

    def predict_masks(self, path, prompts, device):
        image = cv2.resize(read_image(path), (self.mask_size, self.mask_size))
        is_saturated = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)[..., 1] > 130
        component_ids = ndimage.label(is_saturated)[0]
        centers = (prompts[:, :2] + prompts[:, 2:]) / 2 * self.mask_size
        masks = [component_ids == component_ids[y, x] for x, y in centers.long().clamp(max=63)]
        scores = torch.full((len(masks),), 0.95)
        masks = torch.from_numpy(np.stack(masks))
        return InstanceData(masks=masks, iou_scores=scores, stability_scores=scores)
