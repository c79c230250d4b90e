import itertools

import numpy as np
import pytest
import torch
from helpers import generate_bboxes, pack_batch
from mmdet.datasets.transforms import RandomFlip
from torch.testing import assert_close

from wsod_plugin.datasets.transforms import NcutSubImages
from wsod_plugin.models.image_heads import SubImageTagHead
from wsod_plugin.models.losses import PartialAggregationLoss
from wsod_plugin.models.roi_heads import AdaptiveFC, AdaptiveFCRoIHead, adaptive_fc_head
from wsod_plugin.ops.heatmaps import normalize_by_max, subtract_border_mean
from wsod_plugin.ops.pooling import partial_aggregation
from wsod_plugin.structures.bag import Bag


def assert_same_with_gradients(actual, reference, inputs):
    assert_close(actual, reference, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(actual)
    gradients = [torch.autograd.grad(result, inputs, weights) for result in (actual, reference)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_equations_2_and_3():
    head = SubImageTagHead(3, in_channels=2, fc_out_channels=8, pretrained=False).eval()
    head.classifier.weight.data.normal_()
    sample = pack_batch(np.zeros((7, 7, 3), np.uint8), tags=[0, 2])['data_samples'][0]
    bag = Bag(torch.randn(4, 2, 7, 7), sample)
    each = [head.classifier(head.shared_fcs(view[None]))[0].softmax(0) for view in bag.features]
    y = [max(scores[c] for scores in each) for c in range(3)]
    expected = -(y[0].log() + (1 - y[1]).log() + y[2].log())
    assert_close(head.loss([bag])['loss_adaptation'], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize('width', [2, 9], ids=['narrowing', 'widening'])
def test_equation_4(width):
    layer, features = AdaptiveFC(4, width, ring=None), torch.randn(4, 6, 7, requires_grad=True)
    boxes = [[0, 0, 7, 6], [2, 1, 5, 3], [6, 5, 7, 6]]
    reference = [
        sum(
            layer.weight @ features[:, i, j] for i, j in itertools.product(range(t, b), range(a, r))
        )
        for a, t, r, b in boxes
    ]
    actual = layer(features, torch.tensor(boxes).float())
    assert_same_with_gradients(
        actual, torch.stack(reference) + layer.bias, (features, layer.weight)
    )


def test_ring_pooling_matches_reference_value():
    layer, features = AdaptiveFC(1, 1, ring=2), torch.ones(1, 8, 8)
    features[0, 3:5, 3:5] = 5
    layer.load_state_dict({'weight': torch.ones(1, 1), 'bias': torch.zeros(1)})
    expected = (1 + 4 * 4 / 3.4**2 - 0.7 * 1) * 3.4  # The margin makes the box 3.4 cells a side.
    assert layer(features, torch.tensor([[3.0, 3, 5, 5]])).item() == pytest.approx(expected)


@pytest.mark.parametrize('ring', [None, 1.4])
def test_the_adaptive_fc_starts_as_imagenets_fc6(ring, monkeypatch):
    fc6 = {'weight': torch.randn(3, 7, 7, 2), 'bias': torch.randn(3)}
    layers = fc6, torch.nn.Linear(3, 3).state_dict()
    monkeypatch.setattr(adaptive_fc_head, 'load_imagenet_fcs', lambda _: layers)
    head = AdaptiveFCRoIHead(2, 1, fc_out_channels=3, ring=ring, pretrained=True)
    head.init_weights()
    found = head.fc6(torch.ones(2, 15, 15), torch.tensor([[4.0, 4, 11, 11]]))
    assert_close(found[0], fc6['weight'].sum((1, 2, 3)) + fc6['bias'], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize('width', [4, 32])
@torch.no_grad()
def test_equation_4_stays_accurate_under_mixed_precision(width, device):
    layer, features = AdaptiveFC(16, width, ring=None).to(device), torch.rand(16, 300, 400) + 3
    with torch.autocast(device.type, torch.bfloat16 if device.type == 'cpu' else torch.float16):
        actual = layer(features.to(device), torch.tensor([[397.0, 298, 399, 300]], device=device))
    exact = layer.weight @ features[:, 298:, 397:399].sum((1, 2)).to(device) + layer.bias
    assert (actual[0] - exact).abs().max() < 0.02 * exact.abs().max()


def test_equation_5_and_the_mean_over_sub_images():
    scores, tags = (0.3 * torch.randn(25, 3)).requires_grad_(), torch.tensor([1.0, 0, 1])
    reference = 0
    for c in range(3):
        total = 0
        for own, count in ((scores[:10, c], 2), (scores[10:, c], 3)):
            ranked = sorted(own)
            total = total + sum(ranked[-count:]) + 0.5 * sum(ranked[:count])
        probability = (total / 2).sigmoid()
        reference = reference - (probability if tags[c] else 1 - probability).log()
    actual = PartialAggregationLoss(average=False)(scores, tags, [10, 15])
    assert_same_with_gradients(actual, reference, scores)


@torch.no_grad()
def test_boxes_of_equal_logits_are_ordered_by_rank_and_area():
    head = AdaptiveFCRoIHead(2, 1, fc_out_channels=3).eval()
    head.classifier.weight.zero_(), head.classifier.bias.zero_()
    proposals = [[0, 0, 40, 40], *[[0, 0, 10, 40]] * 50]
    [sample] = pack_batch(np.zeros((40, 40, 3), np.uint8), proposals=proposals)['data_samples']
    scores = head.predict(Bag(torch.rand(1, 2, 4, 4), sample)).scores[:, 0]
    assert scores[[0, 50]].tolist() == pytest.approx([0.5, 0.5 * 0.5 * 0.25**0.4])


@torch.no_grad()
def test_literal_scoring_is_the_sigmoid_of_each_logit():
    head = AdaptiveFCRoIHead(2, 2, 3, scoring='sigmoid', rank_power=0, area_power=0).eval()
    proposals = [[0, 0, 40, 40], [0, 0, 10, 40]]
    [sample] = pack_batch(np.zeros((40, 40, 3), np.uint8), proposals=proposals)['data_samples']
    bag = Bag(torch.rand(1, 2, 4, 4), sample)
    assert_close(head.predict(bag).scores, head(bag.feature_map, bag.proposals)[0].sigmoid())


@pytest.mark.parametrize('ring', [None, 1.4])
def test_a_cell_has_the_output_of_a_box_in_a_constant_map(ring):
    layer, cell = AdaptiveFC(4, 3, ring, bbox_margin=0, size_power=0.2), torch.randn(4, 1, 1)
    expected = layer(cell.expand(4, 20, 20), torch.tensor([[5.0, 5, 15, 15]]))
    torch.testing.assert_close(layer.forward_cells(cell)[0], expected)


@pytest.mark.parametrize('width', [2, 9], ids=['narrowing', 'widening'])
def test_the_batch_loss_matches_a_loop_over_sub_images(width):
    head, bags, expected = AdaptiveFCRoIHead(4, 3, width, dropout=0), [], []
    head.classifier.weight.data.normal_(std=10)
    # Cropped and uncropped images, with equal and different map sizes.
    for shape, counts in [
        ((3, 4, 5, 5), [4, 7, 4]),
        ((1, 4, 3, 6), [2, 5]),
        ((1, 4, 5, 5), [6, 1]),
    ]:
        proposals = generate_bboxes(sum(counts), 40, 40, seed=len(bags))
        batch = pack_batch(np.zeros((40, 40, 3), np.uint8), tags=[len(bags)], proposals=proposals)
        batch['data_samples'][0].set_metainfo({'num_proposals_per_sub_image': counts})
        bags.append(bag := Bag(torch.randn(shape, requires_grad=True), batch['data_samples'][0]))
        views = zip(bag.features.expand(len(counts), -1, -1, -1), bag.proposals.split(counts))
        logits = sum(partial_aggregation(head(*view)[0], 0.2, 0.2, 0.5, True) for view in views)
        expected.append(head.aggregation.tag_loss(logits / len(counts), torch.eye(3)[bag.tags[0]]))
    inputs = [bag.features for bag in bags]
    assert_same_with_gradients(head.loss(bags)['loss_tags'], sum(expected) / len(bags), inputs)


def build_identity_head(num_classes, **options):
    """A head whose class k responds to channel k."""
    head = AdaptiveFCRoIHead(num_classes, num_classes, num_classes, **options)
    for layer in (head.fc6, head.fc7, head.classifier):
        layer.load_state_dict({'weight': torch.eye(num_classes), 'bias': torch.zeros(num_classes)})
    return head.eval()


@pytest.mark.parametrize('num_classes', [1, 2])
@torch.no_grad()
def test_heatmaps_are_the_objects_masks(num_classes):
    masks = torch.zeros(2, 8, 8)
    masks[0, 1:3, 1:4], masks[1, 5:7, 4:6] = 1, 1
    heatmaps = build_identity_head(num_classes).compute_heatmaps(0.3 * masks[:num_classes])
    assert_close(heatmaps, 2 * masks[:num_classes])


def test_heatmaps_match_autograd():
    head, feats = AdaptiveFCRoIHead(4, 3, 16).eval(), 50 * torch.randn(4, 5, 6)

    def classify_cells(cells):
        return head._classify(head.fc6.forward_cells(cells)).movedim(2, 0)

    jacobian = torch.autograd.functional.jacobian(classify_cells, feats.mean((1, 2), keepdim=True))
    contributions = torch.einsum('kc,chw->khw', jacobian.view(3, 4), feats)
    logits = subtract_border_mean(classify_cells(feats) - classify_cells(feats).mean(0))
    expected = normalize_by_max(logits) + normalize_by_max(contributions)
    assert_close(head.compute_heatmaps(feats), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize('flip_prob', [0.0, 1.0])
@pytest.mark.parametrize('m', [1, 3, [1, 3]])
@torch.no_grad()
def test_the_heatmap_of_crops_selects_the_objects_box(m, flip_prob):
    image, object_bbox = np.zeros((120, 200, 3), np.uint8), torch.tensor([20.0, 30, 80, 90])
    image[30:90, 20:80, 0] = 255
    proposals = torch.cat([generate_bboxes(40, 120, 200), object_bbox[None]])
    steps = RandomFlip(prob=flip_prob), NcutSubImages(m, drop=0, size=32)
    batch = pack_batch(image, proposals=proposals, steps=steps)
    features = batch['inputs'][0][:1].unflatten(1, (-1, 32)).transpose(0, 1) / 255
    scorer = dict(smoothing_steps=0, bbox_scale=1, bbox_margin=0)
    head = build_identity_head(1, rank_power=0, area_power=0, logit_power=0, heatmap_scorer=scorer)
    candidates = head.predict(Bag(features, batch['data_samples'][0]))
    assert_close(candidates.bboxes[candidates.scores.argmax()], object_bbox, atol=0.01, rtol=0)
