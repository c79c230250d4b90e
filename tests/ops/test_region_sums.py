import itertools

import pytest
import torch
from helpers import generate_bboxes
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from wsod_plugin.ops.region_sums import (
    compute_bbox_and_ring_means,
    compute_bin_means,
    compute_region_sums,
)


def compute_reference_sum(maps, box):
    x1, y1, x2, y2 = map(float, box)
    total = 0
    for y, x in itertools.product(*map(range, maps.shape[1:])):
        ratio = max(0, min(x2, x + 1) - max(x1, x)) * max(0, min(y2, y + 1) - max(y1, y))
        total = total + ratio * maps[:, y, x]
    return total


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 99))
def test_sums_and_gradients_match_a_loop(height, width, seed):
    maps = torch.randn(3, height, width, dtype=torch.float64, requires_grad=True)
    boxes = generate_bboxes(4, height + 2, width + 2, seed) - 1  # Some stick out.
    actual, reference = (
        compute_region_sums(maps, boxes),
        torch.stack([compute_reference_sum(maps, box) for box in boxes]),
    )
    assert_close(actual, reference)
    weights = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(sums, maps, weights)[0] for sums in (actual, reference)))


def test_ring_stops_at_the_edge():
    maps = torch.full((1, 8, 8), 3.0)
    maps[0, 2:6, :2], maps[0, 0, 0] = 5, 19
    actual = compute_bbox_and_ring_means(maps, torch.tensor([[0.0, 2, 2, 6]]), 2)
    assert_close(torch.cat(actual).flatten(), torch.tensor([5, 3 + 16 / (3 * 8 - 8), 8]))


@pytest.mark.parametrize('bbox_count', [3, 300], ids=['matrix products', 'integral image'])
def test_cell_means_match_a_loop(bbox_count, device):
    maps, boxes, lines = (
        torch.randn(2, 5, 7),
        generate_bboxes(bbox_count, 5, 7),
        (-0.5, 0, 0.4, 1.2),
    )
    means = compute_bin_means(maps.to(device), boxes.to(device), lines).cpu()
    for n, row, column in itertools.product(range(3), repeat=3):
        x1, y1, x2, y2 = boxes[n]
        left, right = (x1 + (x2 - x1) * lines[column + step] for step in (0, 1))
        top, bottom = (y1 + (y2 - y1) * lines[row + step] for step in (0, 1))
        expected = (
            compute_reference_sum(maps, (left, top, right, bottom))
            / (right - left)
            / (bottom - top)
        )
        assert_close(means[n, row, column], expected, atol=1e-4, rtol=1e-4)
