import math

import numpy as np
import pytest
import torch
from helpers import generate_bboxes
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from wsod_plugin.models.losses import ClusterLoss, WeightedProposalLoss
from wsod_plugin.models.miners import ClusterMiner, TopBoxMiner, TopShareMiner
from wsod_plugin.models.task_modules.assigner import assign_by_max_iou


def mist(overlaps, scores):
    best = sorted(range(len(scores)), key=lambda n: -scores[n])
    best = best[: math.ceil(len(scores) * 15 / 100)]
    alone = [n for i, n in enumerate(best) if all(overlaps[n][b] < 0.2 for b in best[:i])]
    return [(n, scores[n]) for n in alone]


def pcl(overlaps, scores):
    centers = [min(scores), (min(scores) + max(scores)) / 2, max(scores)]
    for _ in range(11):
        groups = [min((2, 1, 0), key=lambda g: abs(score - centers[g])) for score in scores]
        members = [[s for s, own in zip(scores, groups) if own == g] for g in range(3)]
        centers = [np.mean(own) if own else old for own, old in zip(members, centers)]
    left, found = [n for n, group in enumerate(groups) if group == 2], []
    while left:
        neighbors = {n: [other for other in left if overlaps[n][other] > 0.4] for n in left}
        center = max(left, key=lambda n: len(neighbors[n]))
        found.append((center, max(scores[n] for n in neighbors[center])))
        left = [n for n in left if n not in neighbors[center]]
    return sorted(found, key=lambda pair: -pair[1])[:5]


@pytest.mark.parametrize(('miner', 'recipe'), [(TopShareMiner(), mist), (ClusterMiner(), pcl)])
@given(count=st.integers(1, 80), tags=st.integers(1, 3), seed=st.integers(0, 999))
def test_miners_match_their_recipes(miner, recipe, count, tags, seed):
    boxes = generate_bboxes(count, 50, 50, seed)
    scores = torch.rand(count, tags, generator=torch.Generator().manual_seed(seed)) ** 2
    overlaps, seeds = box_iou(boxes, boxes).tolist(), miner(boxes, scores)
    expected = [
        (tag, tuple(boxes[row].tolist()), score)
        for tag in range(tags)
        for row, score in recipe(overlaps, scores[:, tag].tolist())
    ]
    found = zip(seeds.tag_inds.tolist(), map(tuple, seeds.bboxes.tolist()), seeds.scores.tolist())
    assert sorted(set(found)) == sorted(expected)


def test_refinement_losses_match_reference_values():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 3], [50, 50, 60, 60]])
    seeds = InstanceData(bboxes=boxes[:1], labels=torch.tensor([1]), scores=torch.tensor([0.5]))
    assignment = assign_by_max_iou(boxes, seeds)
    logits = torch.tensor([[1.0, 8, 1], [3, 4, 3], [2, 2, 6], [4, 4, 2]]).log()
    oicr_loss = -0.5 * math.log(0.8 * 0.4 * 0.6 * 0.2) / 4
    pcl_loss = -0.5 * (2 * math.log((0.8 + 0.4) / 2) + math.log(0.6)) / 4
    assert WeightedProposalLoss()(logits, assignment).item() == pytest.approx(oicr_loss)
    assert ClusterLoss(ignore_iou_thr=0.1)(logits, assignment).item() == pytest.approx(pcl_loss)


@given(count=st.integers(1, 6), num_tags=st.integers(1, 4), seed=st.integers(0, 999))
def test_each_tag_gets_its_own_top_box(count, num_tags, seed):
    boxes = generate_bboxes(count, 50, 50, seed)
    scores = torch.rand(count, num_tags, generator=torch.Generator().manual_seed(seed))
    expected = []
    for tag in range(num_tags):
        remaining = [index for index in range(count) if index not in expected] or range(count)
        expected.append(max(remaining, key=scores[:, tag].__getitem__))
    seeds = TopBoxMiner()(boxes, scores)
    assert seeds.bboxes.equal(boxes[expected])
    assert seeds.scores.equal(scores[expected, range(num_tags)])
