import numpy as np
import pytest
import torch
from helpers import box_lists
from hypothesis import given
from hypothesis.extra.numpy import arrays
from torchvision.ops import box_area

from wsod_plugin.ops.heatmaps import (
    bboxes_to_masks,
    find_connected_components,
    find_heatmap_regions,
    masks_to_bboxes,
    score_bboxes_by_heatmap,
)


@given(arrays(bool, (5, 7)).filter(np.any))
def test_equations_6_and_7(mask):
    xs, ys = zip(*[(x, y) for y in range(5) for x in range(7) if mask[y, x]])
    expected = [min(xs), min(ys), max(xs) + 1, max(ys) + 1]  # A box ends past its last cell.
    assert masks_to_bboxes(torch.from_numpy(mask)[None]).tolist() == [expected]


def test_regions_do_not_join_across_maps(device):
    masks = torch.zeros(2, 6, 6, dtype=torch.bool, device=device)
    masks[0, :2, :2] = masks[0, 4:, 3:] = masks[1, 1:5, 1:4] = True
    numbers, boxes, maps = find_connected_components(masks)
    assert numbers.flatten().bincount().tolist() == [50, 4, 6, 12]
    assert boxes.tolist() == [[0, 0, 2, 2], [3, 4, 6, 6], [1, 1, 4, 5]]
    assert maps.tolist() == [0, 0, 1]


def test_the_exact_box_fits_better_than_a_part_or_a_loose_one():
    heatmaps = torch.zeros(1, 20, 20)
    heatmaps[0, 5:15, 5:15] = 1
    boxes = torch.tensor([[5.0, 5, 15, 15], [8, 8, 12, 12], [0, 0, 20, 20]])
    assert score_bboxes_by_heatmap(heatmaps, boxes)[:, 0].tolist() == pytest.approx(
        [1, 0, 1 / 16], abs=1e-4
    )


@given(box_lists(side=6))
def test_masks_of_fractional_boxes_sum_to_their_areas(boxes):
    masks = bboxes_to_masks(boxes * 0.7, 5, 6)
    assert masks.sum((1, 2)).tolist() == pytest.approx(box_area(boxes * 0.7).tolist(), abs=1e-4)
    assert masks_to_bboxes(bboxes_to_masks(boxes, 6, 6) > 0).equal(boxes)


def test_main_regions_are_kept_and_fragments_dropped():
    heatmaps = torch.zeros(2, 20, 20)
    heatmaps[0, 2:10, 2:8] = heatmaps[0, 12:18, 10:16] = heatmaps[0, 0, 19] = 1
    heatmaps[1, 5:15, 5:15] = 0.5
    bboxes, map_inds, scores, masks = find_heatmap_regions(heatmaps, mask_thr=0.5, bbox_margin=1)
    assert bboxes.tolist() == [[3, 3, 7, 9], [11, 13, 15, 17], [6, 6, 14, 14]]
    assert map_inds.tolist() == [0, 0, 1] and scores[2] < 0.6 * scores[1]
    assert masks.sum((1, 2)).tolist() == [48, 36, 100]
