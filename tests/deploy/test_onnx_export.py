import json

import numpy as np
import pytest
import torch
from helpers import ROOT, build_tiny_config, train
from scenes import CLASSES, scene
from torch.testing import assert_close

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.cli import main
from wsod_plugin.deploy import export_onnx
from wsod_plugin.deploy.traceable_detector import TraceableDetector
from wsod_plugin.deploy.traceable_vit import TraceableViT
from wsod_plugin.errors import InputError
from wsod_plugin.models.backbones import TimmTrunk

onnxruntime = pytest.importorskip('onnxruntime')


@pytest.fixture(scope='module')
def exported(voc, tmp_path_factory):
    run = tmp_path_factory.mktemp('run')
    changes = {'train_cfg.max_epochs': 5, 'optim_wrapper.optimizer.lr': 0.01}
    changes['model.roi_head.part_penalty'] = 0.5
    train(build_tiny_config('map_refine_dinov2s_voc', voc, run, **changes))
    main(['export', str(run), '--out', str(run / 'model.onnx')])
    return WSODInferencer(run), onnxruntime.InferenceSession(run / 'model.onnx')


@pytest.mark.parametrize('size', [(96, 128), (128, 96), (60, 64), (40, 128)])
def test_the_graph_gives_the_inferencers_detections(size, exported):
    inferencer, session = exported
    image = np.ascontiguousarray(scene(50, 128, 128)[0][: size[0], : size[1]])
    expected = inferencer.detect(image)
    bboxes, scores, labels = session.run(
        ['bboxes', 'scores', 'labels'], {'image': image[..., ::-1]}
    )
    assert labels[0] == expected.labels[0] and (np.diff(scores) <= 0).all()
    assert scores[0] == pytest.approx(expected.scores[0], rel=0.05)
    assert bboxes[0] == pytest.approx(expected.bboxes[0], abs=1.5)


@pytest.mark.parametrize('size', [(1, 1), (3, 900), (1500, 2000)])
def test_any_image_size_gives_boxes_inside_the_image(size, exported):
    bboxes, scores, _ = exported[1].run(None, {'image': np.zeros((*size, 3), np.uint8)})
    assert len(bboxes) and np.isfinite(scores).all()
    assert (bboxes >= 0).all() and (bboxes <= np.array(size[::-1] * 2) + 0.01).all()


def test_the_metadata_lists_classes_and_thresholds(exported):
    metadata = exported[1].get_modelmeta().custom_metadata_map
    assert json.loads(metadata['classes']) == list(CLASSES)
    assert json.loads(metadata['score_thresholds']) == exported[0].score_thresholds


@pytest.mark.parametrize('options', [{}, dict(reg_tokens=2, no_embed_class=True)])
@torch.no_grad()
def test_the_traceable_transformer_equals_timms(options):
    size = dict(img_size=80, embed_dim=8, num_heads=1, depth=1, dynamic_img_size=True)
    trunk = TimmTrunk('vit_tiny_patch16_224', False, **size, **options).eval()
    trunk.model.pos_embed.normal_()
    images = torch.randn(1, 3, 48, 112)
    assert_close(TraceableViT(trunk.model, 7)(images), trunk(images)[0], atol=1e-4, rtol=0)


def test_a_method_that_needs_proposals_is_refused(tmp_path):
    with pytest.raises(InputError, match='Only MapRefine'):
        export_onnx(ROOT / 'tests/data/format1/oicr.pth', tmp_path / 'model.onnx')
    assert not list(tmp_path.iterdir())


def test_a_backbone_that_merges_tokens_is_refused(exported):
    model = WSODInferencer(exported[0].model.checkpoint, fast=True).model
    with pytest.raises(InputError, match='token_ratios'):
        TraceableDetector(model.detector, model.pipeline.transforms)
