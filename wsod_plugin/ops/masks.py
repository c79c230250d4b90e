"""Operations on a segmenter's K×H×W masks, on the CPU. OpenCV is several times torch's speed."""

import cv2
import numpy as np
import torch
from torch import Tensor


def downsample_masks(masks: Tensor, height: int, width: int) -> Tensor:
    """Return the mean of each mask over each cell of a ``height``×``width`` grid."""
    grids = np.empty((len(masks), height, width), np.float32)
    for mask, grid in zip(masks.numpy(), grids, strict=True):
        cv2.resize(mask.astype(np.float32), (width, height), grid, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(grids)


def _measure_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of a mask's 8-connected components, from 1, and the area of each."""
    # connectedComponentsWithStats takes several times as long.
    component_ids = cv2.connectedComponents(mask.view(np.uint8))[1]
    return component_ids, np.bincount(component_ids[mask])[1:]


def keep_main_components(masks: Tensor, min_area_ratio: float = 0.1) -> Tensor:
    """Remove the components below this fraction of the area of their mask's largest."""
    cleaned = masks.numpy().copy()
    for mask in cleaned:
        component_ids, areas = _measure_components(mask)
        is_main = areas >= min_area_ratio * areas.max(initial=0)
        if not is_main.all():
            mask[:] = np.append(False, is_main).take(component_ids)
    return torch.from_numpy(cleaned)


def compute_connectedness(masks: Tensor) -> Tensor:
    """Return the fraction of each non-empty mask's area that its largest component has."""
    component_areas = (_measure_components(mask)[1] for mask in masks.numpy())
    return torch.tensor([areas.max() / areas.sum() for areas in component_areas]).float()


def compute_mask_bboxes(masks: Tensor) -> Tensor:
    """Return K×4 boxes in pixels. An empty mask's box is all zeros."""
    rectangles = [cv2.boundingRect(mask.view(np.uint8)) for mask in masks.numpy()]
    return torch.tensor(rectangles).view(-1, 2, 2).cumsum(1).flatten(1).float()
