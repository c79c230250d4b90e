import pytest
import torch
from helpers import generate_bboxes
from torchvision.ops import nms

from wsod_plugin.models.task_modules import RegionNMS
from wsod_plugin.structures.predictions import ScoredProposals


@pytest.mark.parametrize('members', [1, 3])
@pytest.mark.parametrize('cap', [5, 300, -1])
def test_it_equals_a_loop_over_classes_and_members(members, cap, device):
    boxes, scores, owner = (
        generate_bboxes(900, 99, 99),
        torch.rand(900, 4),
        torch.arange(900) % members,
    )
    expected = []
    for own in scores.T:
        rows = [(owner == member).nonzero()[:, 0] for member in range(members)]
        rows = torch.cat([some[nms(boxes[some], own[some], 0.3)] for some in rows])
        expected += own[rows[nms(boxes[rows], own[rows], 0.3)]].tolist()
    regions = ScoredProposals(*(part.to(device) for part in (boxes, scores, scores[0], owner)))
    found, _ = RegionNMS(0.3, 0, cap)(regions)
    assert found.scores.tolist() == sorted(expected, reverse=True)[: cap if cap > 0 else None]


def test_no_threshold_or_cap_hides_a_top_box():
    boxes, scores = generate_bboxes(2, 9, 9), torch.tensor([[0.9, 1e-9], [0.1, 1e-8]])
    found, top = RegionNMS(max_per_img=1)(ScoredProposals(boxes, scores, scores[0]))
    assert len(found) == 1 and top.bboxes.tolist() == boxes.tolist()


def test_voting_is_among_overlapping_boxes_and_by_class():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 14], [20, 20, 30, 30]])
    scores = torch.tensor([[0.1, 0.9, 0], [0.3, 0.3, 0], [0.2, 0.2, 0]])
    _, top = RegionNMS(vote_iou=0.6)(ScoredProposals(boxes, scores, torch.ones(3)))
    assert top.bboxes[:, 3].tolist() == pytest.approx([13.6, 10.4, 10])


def test_nested_and_secondary_boxes_are_rescored_within_their_class(device):
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 4, 4], [20, 20, 30, 30]], device=device)
    scores = torch.tensor([[0.8, 0.2], [0.6, 0.4], [0.4, 0]], device=device)
    candidates = ScoredProposals(boxes, scores, scores[0])
    options = dict(nested_score_factor=0.4, relative_score_power=1)
    detections, _ = RegionNMS(**options)(candidates)
    assert detections.scores.tolist() == pytest.approx([0.8, 0.4, 0.2, 0.6 * 0.4 * 0.75, 0.1])
    assert detections.bboxes[:, 0].tolist() == [0, 1, 20, 1, 0]
    assert len(RegionNMS(score_thr=0.19, **options)(candidates)[0]) == 3
