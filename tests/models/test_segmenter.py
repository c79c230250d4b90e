import cv2
import numpy as np
import pytest
import torch
from helpers import pack_batch
from mmdet.datasets.transforms import RandomFlip
from mmengine.structures import InstanceData
from scenes import scene
from torch.testing import assert_close
from torchvision.ops import box_iou

from wsod_plugin.apis.segmentation import PointSegmenter, is_segmenter_available
from wsod_plugin.errors import InputError
from wsod_plugin.models.task_modules import SegmenterLabeler
from wsod_plugin.models.task_modules.pseudo_labelers.mask_selector import (
    MaskSelector,
    build_candidates,
)
from wsod_plugin.models.task_modules.sam_decoder import decode_masks
from wsod_plugin.models.task_modules.sam_encoder import encode_images
from wsod_plugin.models.task_modules.segmenter import SAM2Segmenter
from wsod_plugin.ops.heatmaps import bboxes_to_masks
from wsod_plugin.ops.prompts import sample_point_prompts
from wsod_plugin.structures.bag import Bag
from wsod_plugin.structures.predictions import ImagePrediction
from wsod_plugin.utils.hardware import uses_int8


def select_bboxes(bboxes, foreground_bboxes, feats):
    masks = bboxes_to_masks(torch.tensor(bboxes).float(), 64, 64) > 0
    scores = torch.full((len(masks),), 0.9)
    predictions = InstanceData(masks=masks, iou_scores=scores, stability_scores=scores)
    candidates = build_candidates(predictions, feats)
    foreground = bboxes_to_masks(torch.tensor(foreground_bboxes).float(), 64, 64).amax(0)
    inds, _ = MaskSelector()(candidates, foreground.flatten())
    return sorted((candidates.bboxes[inds] * 64).tolist())


def test_a_whole_beats_unlike_parts_and_alike_members_beat_their_group():
    left, right, both = [8, 8, 32, 40], [32, 8, 56, 40], [8, 8, 56, 40]
    feats = torch.ones(2, 8, 8)
    assert select_bboxes([left, right, both], [both], feats) == [left, right]
    feats[0, :, 4:] = -1
    assert select_bboxes([left, right, both], [both], feats) == [both]


def test_a_mask_of_the_whole_scene_loses_to_an_object():
    objects = [[4, 4, 24, 24], [36, 36, 60, 60], [36, 4, 60, 24]]
    assert select_bboxes([objects[0], [0, 0, 64, 64]], objects, torch.ones(2, 8, 8)) == objects[:1]


def test_points_lie_in_the_foreground_and_more_points_extend_fewer():
    weights = torch.zeros(64, 64)
    weights[32:, :32] = 1
    few, many = (sample_point_prompts(weights, count, 0.3) for count in (4, 16))
    assert many[:4].equal(few) and (many[:, 0] < 0.5).all() and (many[:, 1] > 0.5).all()
    assert torch.pdist(many[:, :2]).min() >= 1 / 8


@pytest.fixture
def crowd(tmp_path):
    """Returns the inputs of a labeler for 25 squares under one heatmap, and their boxes."""
    corners = torch.cartesian_prod(torch.arange(5), torch.arange(5)) * 20 + torch.tensor([4, 16])
    bboxes = torch.cat([corners, corners + 14], dim=1).float()
    image = np.full((128, 128, 3), 100, np.uint8)
    image[bboxes_to_masks(bboxes, 128, 128).amax(0).numpy() > 0] = (0, 0, 255)
    cv2.imwrite(path := str(tmp_path / 'crowd.png'), image)

    def build_inputs(flip_prob=0.0):
        batch = pack_batch(image, [0], steps=[RandomFlip(prob=flip_prob)], img_path=path)
        heatmaps = torch.nn.functional.avg_pool2d((batch['inputs'][0][2:] == 255).float(), 4)
        bag = Bag(torch.ones(1, 2, 32, 32), batch['data_samples'][0])
        return bag, ImagePrediction(torch.ones(1), heatmaps)

    return build_inputs, bboxes


@pytest.mark.parametrize('flip_prob', [0.0, 1.0])
def test_further_rounds_find_every_instance_of_a_crowd(flip_prob, crowd):
    bag, image = crowd[0](flip_prob)

    def count_matches(**options):
        instances = SegmenterLabeler(dict(type='ColorSegmenter'), **options)(bag, image)
        assert instances.masks.shape[1:] == (32, 32)
        return (box_iou(crowd[1], bag.project_to_image(instances.bboxes)).amax(1) > 0.8).sum()

    assert count_matches(max_rounds=1, min_region_coverage=0) <= 12 and count_matches() == 25


def test_a_detection_is_averaged_with_its_masks_box(crowd):
    bboxes = crowd[1][:1] + torch.tensor([2, 1, 2, 1])
    detections = InstanceData(bboxes=bboxes, labels=torch.tensor([0]), scores=torch.tensor([0.9]))
    refined = SegmenterLabeler(dict(type='ColorSegmenter')).refine_detections(
        *crowd[0](), detections
    )
    assert refined.bboxes[0].tolist() == (crowd[1][0] + torch.tensor([1, 0.5, 1, 0.5])).tolist()
    assert refined.masks[0].sum() == 7 * 7


@pytest.mark.parametrize('flip_prob', [0.0, 1.0])
def test_relabeling_snaps_to_masks_and_drops_a_box_without_one(flip_prob, crowd):
    bag, image = crowd[0](flip_prob)
    shift = torch.tensor([2, 0, 2, 0])
    bboxes = torch.cat([crowd[1][:1] + shift, torch.tensor([[24, 16, 58, 50]])])
    labels, scores = torch.tensor([0, 0]), torch.tensor([0.9, 0.9])
    detections = InstanceData(bboxes=bboxes, labels=labels, scores=scores)
    instances = SegmenterLabeler(dict(type='ColorSegmenter')).relabel(bag, image, detections)
    assert_close(bag.project_to_image(instances.bboxes), crowd[1][:1] + 0.2 * shift)
    assert_close(instances.scores, torch.tensor([0.9 * (12 / 16) ** 2]) ** 0.25)
    assert 9 <= instances.masks.sum() <= 16


def test_instances_are_segmented_again_only_for_other_heatmaps(crowd, monkeypatch):
    labeler, (bag, image) = SegmenterLabeler(dict(type='ColorSegmenter')), crowd[0]()
    first = labeler.segment_instances(bag, image)
    expected = {name: values.clone() for name, values in first.items()}
    first.scores.zero_(), first.masks.zero_()
    monkeypatch.setattr(labeler, 'segmenter', None)
    torch.testing.assert_close(labeler.segment_instances(bag, image).to_dict(), expected)
    image.heatmaps = image.heatmaps * 0.9
    with pytest.raises(AttributeError, match='predict_masks'):
        labeler.segment_instances(bag, image)


@pytest.mark.skipif(not is_segmenter_available(), reason='needs transformers and torch 2.4')
def test_sam_finds_the_clicked_shape_and_caches_its_masks(tmp_path, monkeypatch):
    image, bboxes, _ = scene(3)
    cv2.imwrite(path := str(tmp_path / 'scene.png'), image)
    point = (bboxes[0, :2] * 0.45 + bboxes[0, 2:] * [0.55, 0.55]).tolist()
    segmenter = PointSegmenter()
    predicted = segmenter.predict_bboxes(path, *point)
    assert box_iou(torch.tensor(predicted), torch.tensor(bboxes[:1])).max() > 0.85
    monkeypatch.setattr(segmenter.segmenter, 'get_network', None)
    assert np.array_equal(segmenter.predict_bboxes(path, *point), predicted)


@pytest.mark.skipif(not is_segmenter_available(), reason='needs transformers')
@pytest.mark.parametrize(('count', 'num_coordinates'), [(1, 2), (3, 2), (2, 4)])
def test_decoded_masks_equal_those_of_the_library(count, num_coordinates, device):
    network = SAM2Segmenter().get_network(device)
    shapes = [(32, 128, 128), (64, 64, 64), (256, 32, 32)]
    embeddings = [0.5 * torch.randn(1, *shape, device=device) for shape in shapes]
    coordinates = (512 * torch.rand(count, num_coordinates, device=device)).sort(1).values
    if num_coordinates == 2:
        expected = network(image_embeddings=embeddings, input_points=coordinates[None, :, None])
    else:
        expected = network(image_embeddings=embeddings, input_boxes=coordinates[None])
    logits, iou_scores = decode_masks(network, embeddings, coordinates)
    tolerance = 1e-3 if device.type == 'cpu' else 0.05  # cuDNN's convolutions use TF32.
    assert_close(logits, expected.pred_masks[0], atol=tolerance, rtol=0)
    assert_close(iou_scores, expected.iou_scores[0], atol=tolerance / 10, rtol=0)


@pytest.mark.skipif(not is_segmenter_available(), reason='needs transformers')
@pytest.mark.parametrize(('batch_size', 'size'), [(2, 128), (1, 224), (1, 256)])
def test_embeddings_equal_those_of_the_library(batch_size, size, device):
    network = SAM2Segmenter(input_size=size, precision='float32').get_network(device)
    pixels = torch.randn(batch_size, 3, size, size, device=device)
    tolerance = 1e-3 if device.type == 'cpu' else 0.05  # cuDNN's convolutions use TF32.
    expected = network.get_image_embeddings(pixels)
    assert_close(encode_images(network, pixels), expected, atol=tolerance, rtol=0)


@pytest.mark.skipif(
    not (is_segmenter_available() and uses_int8('auto', torch.device('cpu'))),
    reason='needs transformers, and a processor on which int8 is the default',
)
def test_int8_embeddings_approximate_float32_and_are_cached_apart(tmp_path):
    cv2.imwrite(path := str(tmp_path / 'scene.png'), scene(3)[0])
    exact, quantized = (
        SAM2Segmenter(input_size=256, precision=precision).embed_image(path, torch.device('cpu'))[2]
        for precision in ('float32', 'auto')
    )
    assert not exact.equal(quantized)
    assert torch.cosine_similarity(exact, quantized).mean() > 0.99


def test_the_cache_depends_on_local_weights_and_on_the_precision(tmp_path):
    def get_cache_directory(precision):
        segmenter = SAM2Segmenter(str(tmp_path), precision=precision)
        return segmenter._get_cache('masks', torch.device('cpu')).directory

    directories = []
    for weights in (b'first', b'replaced', b'first'):
        (tmp_path / 'model.safetensors').write_bytes(weights)
        directories.append(get_cache_directory('float32'))
    assert directories[0] == directories[2] not in (directories[1], get_cache_directory('bfloat16'))


def test_embeddings_that_exceed_the_free_space_are_refused(tmp_path):
    (path := tmp_path / 'image.jpg').write_bytes(b'pixels')
    labeler = SegmenterLabeler(dict(type='SAM2Segmenter', input_size=2**30))
    with pytest.raises(InputError, match='GB free'):
        labeler.require_space([path], torch.device('cpu'))
