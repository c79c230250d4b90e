import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from torch.testing import assert_close
from torchvision.ops import masks_to_boxes

from wsod_plugin.ops.masks import (
    compute_connectedness,
    compute_mask_bboxes,
    downsample_masks,
    keep_main_components,
)

NONEMPTY_MASKS = arrays(bool, (1, 6, 8)).filter(np.any).map(torch.from_numpy)


def test_small_components_are_removed_per_mask():
    masks = torch.zeros(3, 9, 9, dtype=torch.bool)
    masks[0, :5, :5] = masks[0, 8, 8] = masks[1, 8, 8] = True
    assert keep_main_components(masks).sum((1, 2)).tolist() == [25, 1, 0]
    assert masks[0, 8, 8]


@given(NONEMPTY_MASKS)
def test_results_match_torch_and_scipy(masks):
    assert_close(downsample_masks(masks, 3, 2), torch.nn.AvgPool2d((2, 4))(masks.float()))
    assert compute_mask_bboxes(masks).equal(masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]))
    areas = np.bincount(ndimage.label(masks[0], np.ones((3, 3)))[0].ravel())[1:]
    assert compute_connectedness(masks).item() == pytest.approx(areas.max() / areas.sum())


def test_empty_inputs():
    masks = torch.zeros(1, 4, 4, dtype=torch.bool)
    assert compute_mask_bboxes(masks).tolist() == [[0, 0, 0, 0]]
    assert compute_mask_bboxes(keep_main_components(masks[:0])).shape == (0, 4)
