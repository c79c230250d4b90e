import random

import pytest
import torch
from helpers import box_lists, build_tiny_config, pack_batch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS
from scenes import scene
from torch.testing import assert_close

from wsod_plugin.models.image_heads import PatchHead
from wsod_plugin.models.task_modules import ConnectedRegionLabeler
from wsod_plugin.models.task_modules.feature_augment import PseudoLabeledSample
from wsod_plugin.ops.affinity import smooth_by_similarity
from wsod_plugin.ops.bboxes import decode_edge_deltas, encode_edge_deltas
from wsod_plugin.ops.splitting import split_instances
from wsod_plugin.structures.bag import Bag
from wsod_plugin.structures.predictions import ImagePrediction

IMAGE = scene(0, 100, 100)[0]


def make_bag(feats, tags, **fields):
    return Bag(feats[None], pack_batch(IMAGE, tags, **fields)['data_samples'][0])


def fit_head(head, generate_bag, num_steps=150):
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for step in range(num_steps):
        optimizer.zero_grad()
        sum(head.loss([generate_bag(step)]).values()).backward()
        optimizer.step()


def test_smoothing_matches_a_reference_loop():
    maps, feats = torch.rand(2, 3, 4), torch.randn(5, 3, 4)
    cells, expected = feats.flatten(1).T, torch.zeros(2, 12)
    for i in range(12):
        weights = [(torch.cosine_similarity(cells[i], cell, 0) / 0.5).exp() for cell in cells]
        expected[:, i] = sum(w * value for w, value in zip(weights, maps.flatten(1).T)) / sum(
            weights
        )
    assert_close(smooth_by_similarity(maps, feats, 0.5, 1), expected.view(2, 3, 4))


@given(box_lists(min_size=2))
def test_edge_deltas_round_trip(boxes):
    targets = boxes.flip(0)
    assert_close(decode_edge_deltas(boxes, encode_edge_deltas(boxes, targets)), targets)


def make_adjacent_instances(count):
    """Return a row of touching instances, whose features change from left to right in each."""
    angles = torch.linspace(0, 2, 10)
    instance = torch.stack([angles.cos(), angles.sin(), torch.ones(10)])
    feats, heatmaps = 0.03 * torch.randn(3, 12, 34), torch.zeros(1, 12, 34)
    feats[:, 2:10, 2 : 2 + 10 * count] += instance.repeat(1, count)[:, None]
    heatmaps[:, 2:10, 2 : 2 + 10 * count] = 1
    return heatmaps, feats


@pytest.mark.parametrize('count', [1, 2, 3])
def test_touching_instances_get_a_box_each(count, device):
    heatmaps, feats = (maps.to(device) for maps in make_adjacent_instances(count))
    inputs = make_bag(feats, [0]), ImagePrediction(torch.ones(1), heatmaps)
    instances = ConnectedRegionLabeler(0.5, bbox_margin=0, split_regions=True)(*inputs)
    expected = torch.tensor([[2.0 + 10 * n, 2, 12 + 10 * n, 10] for n in range(count)])
    assert_close(torch.tensor(sorted(instances.bboxes.tolist())), expected, atol=1, rtol=0)
    assert instances.labels.tolist() == [0] * count
    assert len(ConnectedRegionLabeler(split_regions=False)(*inputs)) == 1


@given(st.integers(0, 99), st.floats(0, 1), st.floats(-1, 0.1))
def test_splitting_partitions_the_region(seed, density, margin):
    torch.manual_seed(seed)
    region = torch.rand(12, 12) < density
    parts = torch.stack(split_instances(torch.randn(4, 12, 12).relu(), region, margin))
    assert parts.sum(0).equal(region.long())
    assert len(parts) == 1 or parts.flatten(1).any(1).all()


@given(box_lists(side=12, max_size=1), st.integers(0, 99))
def test_pasted_features_match_their_box(box, seed):
    random.seed(seed)
    x1, y1, x2, y2 = box[0].int().tolist()
    feats = torch.zeros(1, 12, 12)
    feats[:, y1:y2, x1:x2] = 1
    sample = PseudoLabeledSample(feats, box, box, torch.tensor([2]), torch.ones(1), feats > 0)
    sample = sample.copy_paste_instance().flip_horizontal()
    expected = torch.zeros_like(sample.feats)
    for x1, y1, x2, y2 in sample.bboxes.int().tolist():
        expected[:, y1:y2, x1:x2] = 1
    assert sample.feats.equal(expected) and sample.labels.tolist() == [2, 2]
    assert sample.proposals.equal(sample.bboxes[:1])
    rows, columns = expected[0].nonzero().T
    union = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert sample.union_bboxes.tolist() == [union]


def generate_features(foreground, background, side=7):
    """Return 10×10 features with a square object that often touches the border, and its mask."""
    (top, left), mask = torch.randint(11 - side, (2,)).tolist(), torch.zeros(10, 10, dtype=bool)
    mask[top : top + side, left : left + side] = True
    return foreground.where(mask, background) + 0.1 * torch.randn(len(foreground), 10, 10), mask


def test_a_class_in_every_image_is_localized_and_rejects_unrelated_images():
    head, (foreground, background, other) = PatchHead(32, 1), torch.randn(3, 32, 1, 1)
    fit_head(head, lambda _: make_bag(generate_features(foreground, background)[0], [0]))
    feats, mask = generate_features(foreground, background)
    assert (head.predict(make_bag(feats, [])).heatmaps[0] > 0.5).equal(mask)
    unrelated = make_bag(generate_features(3 * other + foreground, background)[0], [])
    assert head.predict(unrelated).tag_scores > 0.5
    with torch.no_grad():
        head.calibrate(
            make_bag(generate_features(foreground, background)[0], [0]) for _ in range(9)
        )
    assert head.predict(unrelated).tag_scores < 0.01
    assert head.predict(make_bag(feats, [])).tag_scores > 0.5


def test_a_class_with_its_own_background_is_not_inverted():
    head, vectors = PatchHead(32, 3), torch.randn(3, 2, 32, 1, 1)
    fit_head(head, lambda step: make_bag(generate_features(*vectors[step % 3], 3)[0], [step % 3]))
    for label in range(3):
        feats, mask = generate_features(*vectors[label], 3)
        assert (head.predict(make_bag(feats, [])).heatmaps[label] > 0.5).equal(mask)


def test_trusted_boxes_override_the_border_assumption():
    head, (foreground, background) = PatchHead(32, 1), torch.randn(2, 32, 1, 1)
    mask = torch.ones(10, 10, dtype=bool)
    mask[2:, 2:8] = False
    bboxes = [[0, 0, 100, 20], [0, 0, 20, 100], [80, 0, 100, 100]]
    instances = [dict(bbox=bbox, bbox_label=0) for bbox in bboxes]
    bag = make_bag(foreground.where(mask, background), [0], trusted_instances=instances)
    fit_head(head, lambda _: bag, 60)
    assert (head.predict(bag).heatmaps[0] > 0.5).equal(mask)


@pytest.mark.parametrize(('heads', 'num_calls'), [(['roi_head'], 1), (['map_head', 'roi_head'], 2)])
def test_pseudo_labels_are_reused_only_while_the_map_head_is_fixed(heads, num_calls, monkeypatch):
    model, calls = MODELS.build(build_tiny_config('map_refine_dinov2s_voc', '').model), []
    predict = model.map_head.predict
    monkeypatch.setattr(model.map_head, 'predict', lambda bag: calls.append(1) or predict(bag))
    batch = pack_batch(IMAGE, [1], features=torch.randn(1, 6, 8, 32), img_path='a.jpg')
    model.set_trained_heads(heads)
    for _ in range(2):
        model(**model.data_preprocessor(batch), mode='loss')
    assert len(calls) == num_calls
    model.load_state_dict(model.state_dict())
    model(**model.data_preprocessor(batch), mode='loss')
    assert len(calls) == num_calls + 1
