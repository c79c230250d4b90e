import itertools

import pytest
import torch
from helpers import CHANNELS, TINY_BACKBONE, build_tiny_config
from mmdet.registry import MODELS
from tiny_models import METHODS, build_model, compute_losses, make_batch
from torch.testing import assert_close

from wsod_plugin.errors import InputError
from wsod_plugin.models.backbones import TimmTrunk, VGG16Trunk

SIZES = dict(in_channels=CHANNELS, num_classes=3)
EXTRACTOR = dict(type='CellExtractor', in_channels=CHANNELS, cell_channels=2, out_channels=8)
IMAGE_HEADS = [
    None,
    dict(type='PatchHead', **SIZES),
    dict(type='GLPHead', feat_channels=8, **SIZES),
    dict(type='SubImageTagHead', fc_out_channels=8, pretrained=False, **SIZES),
]
PSEUDO_LABELERS = [
    None,
    dict(type='ConnectedRegionLabeler'),
    dict(type='SegmenterLabeler', segmenter=dict(type='ColorSegmenter')),
]
INSTANCE_HEADS = [
    None,
    dict(type='RefineRoIHead', num_classes=3, extractor=EXTRACTOR),
    dict(type='TwoStreamRoIHead', num_classes=3, extractor=EXTRACTOR, stage_loss_weights=[1]),
    dict(type='AdaptiveFCRoIHead', fc_out_channels=8, **SIZES),
]


@pytest.mark.parametrize('name', METHODS)
@pytest.mark.parametrize('stress', ['none', 'large logits', 'bfloat16', 'amp'])
def test_outputs_are_finite_and_every_weight_gets_a_gradient(name, stress, device):
    model = build_model(name, precision='bfloat16' if stress == 'bfloat16' else 'float32').to(
        device
    )
    head_weights = [weight for key, weight in model.named_parameters() if '_head.' in key]
    for weight in head_weights if stress == 'large logits' else ():
        weight.data *= 100
    for tags, num_proposals in (([], 9), ([0, 1, 2], 9), ([1], 1), ([1], 0), ([], 0)):
        batch = make_batch(tags, num_proposals)
        model.zero_grad()
        with torch.autocast(device.type, enabled=stress == 'amp'):
            losses = compute_losses(model, batch)
        sum(losses.values()).backward()
        assert all(loss.isfinite() for loss in losses.values())
        # A weight without a gradient would block the other processes of a distributed run.
        assert all(
            weight.grad is not None and weight.grad.isfinite().all() for weight in head_weights
        )
        with torch.no_grad():
            detections = model.test_step(batch)[0].pred_instances
        assert detections.scores.isfinite().all() and detections.bboxes.isfinite().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
@pytest.mark.parametrize('name', [name for name in METHODS if name[:3] not in ('pcl', 'map')])
def test_a_training_step_never_synchronizes_the_gpu(name):
    model = build_model(name).cuda()
    try:
        for mode in ('default', 'error'):  # The first step initializes the libraries.
            torch.cuda.set_sync_debug_mode(mode)
            sum(compute_losses(model, make_batch()).values()).backward()
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert any(weight.grad is not None and weight.grad.any() for weight in model.parameters())


@pytest.mark.parametrize('slot', ['map_head', 'tag_head'])
@pytest.mark.parametrize(
    'components',
    list(itertools.product(IMAGE_HEADS, PSEUDO_LABELERS, INSTANCE_HEADS))[1:],
    ids=lambda components: '-'.join(c['type'] if c else 'None' for c in components),
)
def test_every_combination_trains_and_predicts_or_is_refused(slot, components, voc):
    image_head, labeler, instance_head = components
    types = [component and component['type'] for component in components]
    has_heatmaps = slot == 'map_head' and types[0] in ('PatchHead', 'GLPHead')
    is_valid = has_heatmaps and bool(labeler) if types[2] == 'RefineRoIHead' else not labeler
    settings = dict(
        type='WeakDetector', backbone=TINY_BACKBONE, postprocessor=dict(type='RegionNMS')
    )
    settings.update({slot: image_head}, pseudo_labeler=labeler, roi_head=instance_head)
    if not is_valid:
        with pytest.raises(InputError, match=r'(\w+=\w+.*\w+=\w+)|needs a tag_head'):
            MODELS.build(settings)
        return
    model = MODELS.build(settings)
    batch = make_batch(img_path=str(voc / 'VOC2007/JPEGImages/000000.jpg'))
    sum(compute_losses(model, batch).values()).backward()
    assert all(w.grad is not None for key, w in model.named_parameters() if '_head.' in key)
    with torch.no_grad():
        assert model.eval().test_step(batch)[0].top_instances.labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ('name', 'changes', 'message'),
    [
        ('map_refine_dinov2s_voc', {'map_head.num_classes': 4}, 'PatchHead.*4.*RefineRoIHead.*3'),
        ('oicr_dinov2s_voc', {'roi_head.miner.type': 'ConnectedRegionLabeler'}, 'Labeler.*TwoStr'),
        ('sfcm_vgg16_voc', {'map_head': dict(IMAGE_HEADS[3], _delete_=True)}, 'SSFCM.*SubImage'),
    ],
)
def test_a_refusal_names_both_components(name, changes, message):
    config = build_tiny_config(
        name, '', **{f'model.{key}': value for key, value in changes.items()}
    )
    with pytest.raises(InputError, match=message):
        MODELS.build(config.model)


def test_partial_aggregation_is_a_loss_of_the_two_stream_head():
    loss = dict(type='PartialAggregationLoss', top=0.5, bottom=0)
    model = MODELS.build(
        build_tiny_config('wsddn_dinov2s_voc', '', **{'model.roi_head.loss': loss}).model
    )
    batch = make_batch(num_proposals=2)
    cls_logits, det_logits = model(**model.data_preprocessor(batch), mode='tensor')
    expected = torch.nn.functional.binary_cross_entropy_with_logits(
        (cls_logits + det_logits).amax(0), torch.tensor([1.0, 0, 1]), reduction='sum'
    )
    assert_close(compute_losses(model, batch)['loss_tags'], expected, atol=1e-3, rtol=0)


def test_neck_train_cfg_and_test_cfg_take_effect():
    model = build_model(
        'wsddn_dinov2s_voc',
        neck=dict(type='ChannelMapper', in_channels=[CHANNELS], out_channels=CHANNELS),
        train_cfg=dict(option=1),
        test_cfg=dict(max_per_img=2, score_thr=0, nms=dict(type='nms', iou_threshold=0.9)),
    )
    sum(compute_losses(model, make_batch()).values()).backward()
    assert all(weight.grad.any() for weight in model.neck.parameters())
    assert model.roi_head.train_cfg.option == 1 and model.postprocessor.iou_thr == 0.9
    assert len(model.test_step(make_batch())[0].pred_instances) == 2


def test_tensor_mode_returns_the_heads_outputs():
    model = build_model('map_refine_dinov2s_voc')
    outputs = model(**model.data_preprocessor(make_batch()), mode='tensor')
    assert [output.shape for output in outputs] == [(1, 3, 6, 8), (9, 4), (9, 4)]
    assert model(torch.zeros(1, 3, 16, 16), mode='tensor')[1].shape == (1, 4)


def test_known_tags_apply_before_the_candidates_are_selected(monkeypatch):
    model = build_model('map_refine_dinov2s_voc').eval()
    model.map_head.classifier.bias.data = torch.tensor([9.0, -9, 9])
    predict, received = model.roi_head.predict, []
    monkeypatch.setattr(model.roi_head, 'predict', lambda *x: received.append(x[1]) or predict(*x))
    with torch.no_grad():
        detections = model.test_step(make_batch([1], known_tags=[1]))[0].pred_instances
    assert (received[0].tag_scores > 0).tolist() == [False, True, False]
    assert set(detections.labels.tolist()) == {1}


@pytest.mark.parametrize('name', ['map_refine_dinov2s_voc', 'oicr_dinov2s_voc'])
def test_trusted_boxes_replace_the_pseudo_boxes(name):
    def compute_instance_loss(bbox):
        torch.manual_seed(0)
        batch = make_batch([1], 50, trusted_instances=[dict(bbox=bbox, bbox_label=1)])
        losses = compute_losses(build_model(name), batch)
        return sum(loss for key, loss in losses.items() if 'loss_cls' in key).item()

    assert compute_instance_loss([0, 0, 9, 9]) != compute_instance_loss([5, 5, 50, 40])


def test_missing_weights_name_the_option(tmp_path):
    with pytest.raises(InputError, match=r'absent\.pth.*pretrained=FILE'):
        VGG16Trunk(str(tmp_path / 'absent.pth')).init_weights()


def test_an_mmdet_backbone_works():
    config = build_tiny_config('cam_vgg16_voc', '', **{'model.map_head.in_channels': 512})
    model = MODELS.build({**config.model, 'backbone': dict(type='ResNet', depth=18)}).eval()
    assert model.test_step(make_batch())[0].tag_scores.shape == (3,)


@pytest.mark.parametrize(
    ('name', 'shape'),
    [
        ('xcit_nano_12_p16_224', (128, 14, 14)),
        ('levit_128s', (384, 4, 4)),
        ('pit_ti_224', (256, 7, 7)),
        ('hiera_tiny_224', (768, 7, 7)),
        ('swin_tiny_patch4_window7_224', (768, 7, 7)),
        ('resnet10t', (512, 7, 7)),
    ],
)
@torch.no_grad()
def test_timm_families_give_a_feature_map(name, shape):
    assert TimmTrunk(name, False).eval()(torch.zeros(1, 3, 224, 224))[0].shape[1:] == shape


def test_normalization_follows_the_backbone_unless_the_config_sets_it():
    assert build_model('cam_vgg16_voc').data_preprocessor.mean.flatten().tolist() == [127.5] * 3
    model = build_model('cam_vgg16_voc', data_preprocessor=dict(mean=[1, 2, 3]))
    assert model.data_preprocessor.mean.flatten().tolist() == [1, 2, 3]


def test_the_frozen_backbone_follows_its_weights():
    def compute_digest(model):
        return model.get_frozen_backbone().compute_digest()

    model, other = (build_model('sfcm_vgg16_voc_frozen') for _ in range(2))
    before = compute_digest(model)
    model.load_state_dict(other.state_dict())
    assert before != compute_digest(model) == compute_digest(other)
    model.precision = 'bfloat16'
    assert compute_digest(model) != compute_digest(other)
