"""Our configs, trained and tested in this process."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, build_tiny_config, load_weights, pack_batch, train, write_images
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.dataset import pseudo_collate
from scenes import scene
from torch.testing import assert_close

from wsod_plugin import config_path
from wsod_plugin.apis import WSODInferencer
from wsod_plugin.engine import WSODRunner
from wsod_plugin.structures.bag import Bag
from wsod_plugin.utils.checkpoints import find_latest_checkpoint

CONFIGS = sorted(
    path.relative_to(ROOT / 'configs').as_posix()
    for path in (ROOT / 'configs').rglob('*.py')
    if '_base_' not in path.parts
)
QUICK_SFCM = {
    'optim_wrapper.optimizer.lr': 0.02,
    'train_cfg.max_epochs': 10,
    'model.backbone.fc_norm': True,
    'model.map_head.dropout': 0,
}
TWO_PHASES = {
    'train_cfg.max_epochs': 4,
    'custom_hooks.0.stages.1.begin': 2,
    'param_scheduler.0.milestones': [1, 3],
    'param_scheduler.1.milestones': [2],
    'default_hooks.checkpoint.max_keep_ckpts': 4,
    'optim_wrapper.optimizer.lr': 0.003,
}


@pytest.mark.parametrize('name', CONFIGS)
def test_every_config_builds(name):
    config = Config.fromfile(config_path(name))
    with torch.device('meta'):
        model = MODELS.build(config.model)
    dataset_type = config.train_dataloader.dataset.type
    assert model.num_classes == dict(VOCTagDataset=20, CocoTagDataset=80).get(dataset_type, 1000)
    assert config.auto_scale_lr.base_batch_size % config.train_dataloader.batch_size == 0


@pytest.fixture(scope='module')
def sfcm(voc, tmp_path_factory):
    return train(
        build_tiny_config(
            'sfcm_vgg16_voc_frozen', voc, tmp_path_factory.mktemp('sfcm'), **QUICK_SFCM
        )
    )


def test_sfcm_learns_to_find_the_shapes(sfcm):
    scores = sfcm.val()
    assert scores['loc/CorLoc'] > 0.6 and scores['pascal_voc/mAP'] > 0.5


def test_scrambled_boxes_give_the_same_weights(sfcm, voc, tmp_path):
    shutil.copytree(voc, tmp_path / 'voc')
    for xml in (tmp_path / 'voc').rglob('*.xml'):
        side = r'(?<=[xy]m(?:in|ax)>)\d+'
        scrambled, count = re.subn(side, lambda _: str(np.random.randint(99)), xml.read_text())
        assert count >= 4
        xml.write_text(scrambled)
    train(build_tiny_config('sfcm_vgg16_voc_frozen', tmp_path / 'voc', tmp_path, **QUICK_SFCM))
    assert_close(load_weights(tmp_path), load_weights(sfcm.work_dir), rtol=0, atol=0)


def test_mmdet_apis_take_a_plain_image(sfcm, voc):
    model = init_detector(sfcm.cfg, str(find_latest_checkpoint(sfcm.work_dir)), device='cpu')
    path = voc / 'VOC2007/JPEGImages/000025.jpg'
    image, _, labels = scene(25, 96, 128)
    for given in (str(path), image):
        assert inference_detector(model, given).pred_instances.labels[0] in labels


def test_cached_features_give_what_the_image_gives(sfcm):
    sfcm.val()
    batch = pseudo_collate([sfcm.val_dataloader.dataset[0]])
    assert batch['data_samples'][0].inputs_are_features
    with torch.no_grad():
        [cached] = sfcm.model.test_step(batch)
    fresh = WSODInferencer(sfcm.work_dir).detect(cached.img_path)
    expected = cached.pred_instances.cpu().numpy()
    assert fresh.labels[: len(expected)].tolist() == expected.labels.tolist()
    assert_close(fresh.bboxes[: len(expected)], expected.bboxes, atol=1e-2, rtol=0)
    assert_close(fresh.scores[: len(expected)], expected.scores, atol=1e-4, rtol=0)


def test_corloc_on_the_training_split(sfcm, voc, tmp_path):
    config = build_tiny_config('sfcm_vgg16_voc_frozen', voc, tmp_path, **QUICK_SFCM)
    config.load_from = str(find_latest_checkpoint(sfcm.work_dir))
    runner = WSODRunner.from_cfg(Config(dict(config, test_on_train=True)))
    assert runner.test()['loc/CorLoc'] > 0.6 and len(runner.test_dataloader) == 24


@pytest.fixture(scope='module')
def two_phases(voc, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('two_phases')
    train(build_tiny_config('fewer_is_more_vgg16_voc', voc, work_dir, **TWO_PHASES))
    return work_dir


def test_each_phase_trains_its_own_head(two_phases):
    first, second, third = (torch.load(two_phases / f'epoch_{n}.pth')['state_dict'] for n in '123')

    def get_changed_modules(before, after):
        return {key.split('.')[0] for key in before if not before[key].equal(after[key])} - {
            'calibration'
        }

    assert get_changed_modules(first, second) == {'backbone', 'tag_head'}
    assert get_changed_modules(second, third) == {'backbone', 'roi_head'}


@pytest.mark.parametrize('epoch', [1, 3])
def test_resuming_in_either_phase_equals_an_uninterrupted_run(epoch, two_phases, voc, tmp_path):
    resume = {'resume': True, 'load_from': str(two_phases / f'epoch_{epoch}.pth')}
    train(build_tiny_config('fewer_is_more_vgg16_voc', voc, tmp_path, **TWO_PHASES, **resume))
    # On torch 2.1 the last bits differ from run to run.
    assert_close(load_weights(tmp_path), load_weights(two_phases), rtol=1e-5, atol=1e-7)


def test_the_rates_are_the_papers(voc, tmp_path):
    config, rates = build_tiny_config('fewer_is_more_vgg16_voc', voc, tmp_path), {}
    runner = WSODRunner.from_cfg(config)
    wrapper = runner.optim_wrapper = runner.build_optim_wrapper(config.optim_wrapper)
    schedulers = runner.build_param_scheduler(config.param_scheduler)
    for epoch in range(51):
        groups = wrapper.optimizer.param_groups
        rates[epoch] = pytest.approx([groups[0]['lr'], groups[-1]['lr']])
        for scheduler in schedulers:
            scheduler.step()
    assert [rates[0].expected[0], rates[10].expected[0]] == pytest.approx([1e-2, 1e-3])
    assert rates[40] == [1e-4, 1e-3] and rates[50] == [1e-5, 1e-4]


def test_an_ensemble_of_checkpoints_uses_each_for_its_m(two_phases, voc):
    config = build_tiny_config('fewer_is_more_vgg16_voc', voc)
    batch = pseudo_collate([WSODRunner.build_dataloader(config.test_dataloader).dataset[0]])

    @torch.no_grad()
    def predict_scores(epoch, **changes):
        model = MODELS.build({**config.model, **changes}).eval()
        model.load_state_dict(torch.load(two_phases / f'epoch_{epoch}.pth')['state_dict'])
        [bag] = model.build_bags(*model.data_preprocessor(batch).values())
        candidates, _ = model.predict_candidates(bag)
        return [candidates.scores[candidates.ensemble_inds == m] for m in (5, 10)]

    joined = predict_scores(4, type='CutEnsemble', members=[(5, str(two_phases / 'epoch_3.pth'))])
    assert_close(joined, (predict_scores(3)[0], predict_scores(4)[1]))


@pytest.mark.parametrize('method', ['wsddn', 'oicr', 'pcl', 'mist'])
def test_every_stage_of_the_baselines_learns_the_objects_box(method):
    head = MODELS.build(build_tiny_config(f'{method}_dinov2s_voc', '').model.roi_head)
    proposals = torch.tensor(
        [[0, 0, 40, 40], [60, 60, 100, 100], [0, 60, 40, 100], [0, 0, 100, 100]]
    )
    bags, (background, *objects) = [], torch.randn(4, 32, 1, 1)
    for label, (x1, y1, x2, y2) in enumerate(proposals[:3] // 10):
        feats = background.repeat(1, 10, 10)
        feats[:, y1:y2, x1:x2] = objects[label]
        batch = pack_batch(np.zeros((100, 100, 3), np.uint8), [label], proposals)
        bags.append(Bag(feats[None], batch['data_samples'][0]))
    optimizer = torch.optim.Adam(head.parameters(), 3e-3)
    for _ in range(50):
        optimizer.zero_grad()
        sum(head.loss(bags).values()).backward()
        optimizer.step()
    for label, bag in enumerate(bags):
        assert head.eval().predict(bag).tag_scores.argmax() == label
        stage_outputs = head(bag.feature_map, bag.proposals)[2:]
        assert len(stage_outputs) == (0 if method == 'wsddn' else 3)
        for output in stage_outputs:  # The whole image is background, which is class 3.
            assert output[[label, 3], :4].argmax(1).tolist() == [label, 3]


def test_augmented_testing_averages_each_proposal(voc):
    config = build_tiny_config('mist_vgg16_voc', voc)
    config.test_dataloader.dataset.pipeline = config.tta_pipeline
    batch = next(iter(WSODRunner.build_dataloader(config.test_dataloader)))
    model = MODELS.build({**config.tta_model, 'module': config.model}).eval()
    with torch.no_grad():
        views = [dict(zip(batch, view)) for view in zip(*batch.values())]
        detector = model.module
        bags = [detector.build_bags(*detector.data_preprocessor(v).values())[0] for v in views]
        each = [detector.predict_candidates(bag)[0] for bag in bags]
        [sample] = model.test_step(batch)
    assert len(each) == 12
    mean = sum(candidates.scores for candidates in each) / 12
    assert_close(sample.top_instances.scores, mean.amax(0))


@pytest.mark.parametrize('name', [name for name in CONFIGS if name.startswith('imagenet')])
def test_ilsvrc_configs_take_a_few_steps(name, tmp_path):
    write_images(tmp_path, 'data/n01/a.JPEG', 'data/n02/b.JPEG')
    config = Config.fromfile(config_path(name))
    for loader in (config.train_dataloader, config.val_dataloader):
        loader.update(batch_size=2, num_workers=0, dataset=dict(data_root=str(tmp_path / 'data')))
    config.merge_from_dict({'train_cfg.max_iters': 2, 'model.map_head.num_classes': 2})
    config.work_dir, config.default_hooks.checkpoint = str(tmp_path), None
    config.default_hooks.calibration = None
    runner = train(config)
    assert np.isfinite(runner.message_hub.get_scalar('train/loss').current())
    assert runner.message_hub.get_scalar('val/ilsvrc/top1_error').current() in (0, 0.5, 1)


def test_the_coco_base_config_scores_a_coco_file(sfcm, voc, tmp_path):
    ids, scenes = [3, 7, 90], [scene(number, 96, 128) for number in range(4)]
    boxes = [(n, b.tolist(), k) for n, (_, bs, ks) in enumerate(scenes) for b, k in zip(bs, ks)]
    content = dict(
        info={},
        images=[dict(id=10 + n, file_name=f'{n:06}.jpg', height=96, width=128) for n in range(4)],
        categories=[dict(id=id, name=name) for id, name in zip(ids, ('ball', 'crate', 'tent'))],
        annotations=[
            dict(id=i, image_id=10 + n, category_id=ids[k], area=99, iscrowd=0)
            | dict(bbox=[b[0], b[1], b[2] - b[0], b[3] - b[1]])
            for i, (n, b, k) in enumerate(boxes, 1)
        ],
    )
    (file := tmp_path / 'val.json').write_text(json.dumps(content))
    coco = Config.fromfile(config_path('_base_/datasets/coco.py'))
    config = build_tiny_config('sfcm_vgg16_voc_frozen', voc, tmp_path, **QUICK_SFCM)
    config.test_dataloader.dataset.update(
        coco.test_dataloader.dataset,
        data_root=str(voc),
        ann_file=str(file),
        data_prefix=dict(img='VOC2007/JPEGImages'),
    )
    config.test_evaluator = dict(coco.test_evaluator[0], ann_file=str(file))
    config.load_from = str(find_latest_checkpoint(sfcm.work_dir))
    assert WSODRunner.from_cfg(config).test()['coco/bbox_mAP_50'] > 0.5
