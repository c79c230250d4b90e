import torch
from helpers import box_lists
from hypothesis import given
from torch.testing import assert_close

from wsod_plugin.ops.parts import penalize_parts


def test_a_whole_overtakes_its_part_only_if_it_scores_almost_as_much():
    bboxes = torch.tensor([[2.0, 0, 6, 4], [0, 0, 8, 12], [20, 0, 24, 4]])
    scores = torch.tensor([[0.8, 0.8, 0], [0.6, 0.2, 0], [0.4, 0.4, 0]])
    expected = torch.tensor([[0.5, 0.7, 0], [0.6, 0.2, 0], [0.4, 0.4, 0]])
    assert_close(penalize_parts(bboxes, scores, 0.5), expected)


@given(box_lists(side=8))
def test_scores_match_a_count_of_pixels(bboxes):
    scores = torch.rand(len(bboxes), 40)
    pixels = [
        {(x, y) for x in range(x1, x2) for y in range(y1, y2)}
        for x1, y1, x2, y2 in bboxes.int().tolist()
    ]
    expected = scores.clone()
    for index, part in enumerate(pixels):
        enclosing_scores = [
            row
            for row, whole in zip(scores, pixels, strict=True)
            if len(part & whole) > 0.85 * len(part) and len(whole) > 2 * len(part)
        ]
        if enclosing_scores:
            expected[index] *= 1 - 0.3 * torch.stack(enclosing_scores).amax(0) / scores.amax(0)
    assert_close(penalize_parts(bboxes, scores, 0.3), expected)
