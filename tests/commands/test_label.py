import json
import re
import shutil

import pytest
import torch
from helpers import build_tiny_config, load_weights, train, write_images
from mmdet.apis import inference_detector
from mmengine import Config
from scenes import CLASSES
from torch.testing import assert_close

from wsod_plugin.apis import WSODInferencer, label, load_results, retrain
from wsod_plugin.apis.loading import read_config
from wsod_plugin.apis.training import plan_training
from wsod_plugin.apis.warm_start import find_initial_checkpoint
from wsod_plugin.datasets.formats import read_results, read_tags
from wsod_plugin.engine import WSODRunner
from wsod_plugin.errors import InputError
from wsod_plugin.utils.checkpoints import find_latest_checkpoint, load_checkpoint

TRUSTED_BBOX = [10.5, 20, 30, 40]  # x, y, width, height.


def write_trusted_boxes(path):
    """Write a COCO file in which the first scene has one box and the second has none."""
    images = [dict(id=i, file_name=f'{i:06}.jpg', height=96, width=128) for i in range(2)]
    annotation = dict(id=1, image_id=0, category_id=1, bbox=TRUSTED_BBOX)
    categories = [dict(id=1, name=CLASSES[1])]
    path.write_text(
        json.dumps(dict(images=images, annotations=[annotation], categories=categories))
    )
    return path


def test_label_finds_the_shapes_and_agrees_with_the_tags(label_job, voc):
    directory, summary = label_job
    assert summary.scores['CorLoc'] > 0.8 and summary.scores['precision'] > 0.7
    assert 0 < summary.scores['AP75'] <= summary.scores['mAP']
    assert all(path.exists() for path in summary.written.values())
    results = load_results(directory)
    for result, tagged in zip(results.images, read_tags(voc).images, strict=True):
        assert sorted({results.classes[label] for label in result.labels}) == tagged.tags


def test_no_output_refers_to_the_staging_directory(label_job):
    directory = label_job[0]
    logs = set(directory.glob('run/*/**/*'))
    paths = [
        p for p in directory.rglob('*') if p.is_file() and p.suffix != '.pth' and p not in logs
    ]
    assert [path for path in paths if b'.wsod-staging' in path.read_bytes()] == []


def test_retrain_exports_corrections_unchanged_and_never_rewrites_them(
    labeled, read_annotations, tmp_path, monkeypatch
):
    corrections = write_trusted_boxes(labeled / 'corrections.json')
    content, previous, progress = corrections.read_bytes(), read_annotations(labeled), []
    monkeypatch.chdir(tmp_path)
    summary = retrain('labeled', on_progress=lambda *step: progress.append(step))
    annotations = read_annotations(labeled)
    assert [a['bbox'] for a in annotations['000000.jpg']] == [TRUSTED_BBOX]
    assert annotations['000001.jpg'] == [] != previous['000001.jpg']
    assert [a['score'] for a in annotations['000002.jpg']] != [
        a['score'] for a in previous['000002.jpg']
    ]
    assert [r.is_trusted for r in load_results(labeled).images[:3]] == [True, True, False]
    assert '22 training images (excluding the 2 in --boxes)' in summary.format_text()
    assert corrections.read_bytes() == content
    fractions = [fraction for stage, fraction in progress if stage == 'Training']
    assert fractions == sorted(fractions) and fractions[-1] == 1 and len(fractions) > 9


def test_retrain_continues_the_instance_head_and_its_config_repeats_that(labeled, tmp_path):
    def load_last_checkpoint(directory):
        return load_checkpoint(find_latest_checkpoint(directory))

    previous = load_last_checkpoint(labeled / 'run')
    write_trusted_boxes(labeled / 'corrections.json')
    assert retrain(labeled).scores['CorLoc'] > 0.8
    retrained, config = (
        load_last_checkpoint(labeled / 'run'),
        read_config(labeled / 'run/config.py'),
    )
    assert (previous['meta']['epoch'], retrained['meta']['epoch']) == (3 + 6, 3 + 2)
    assert config.param_scheduler[-1]['end'] == 3 + 2
    key = 'roi_head.fc_cls.weight'
    initial_weights = load_checkpoint(config.load_from)['state_dict']
    assert_close(initial_weights[key], previous['state_dict'][key])
    assert not any(name.startswith('map_head.') for name in initial_weights)
    config.work_dir = str(tmp_path / 'repeated')
    train(config)
    assert_close(load_weights(config.work_dir), retrained['state_dict'])


def test_a_warm_start_from_other_weights_is_another_job(labeled, voc):
    source, run_directory = {'data_root': str(voc)}, labeled / 'run'

    def compute_digest():
        return plan_training(source, run_directory / 'config.py', None, run_directory).digest

    digest = compute_digest()
    assert compute_digest() == digest
    checkpoint = load_checkpoint(path := find_latest_checkpoint(run_directory))
    checkpoint['state_dict']['roi_head.fc_cls.bias'] += 1
    torch.save(checkpoint, path)
    assert compute_digest() != digest


@pytest.mark.parametrize('change', ['none', 'model', 'classes', 'no run'])
def test_only_the_same_model_and_classes_are_continued(change, labeled):
    config, classes = read_config(labeled / 'run/config.py'), load_results(labeled).classes
    if change == 'model':
        config.model.roi_head.extractor.out_channels = 16
    run_directory = labeled / ('absent' if change == 'no run' else 'run')
    classes = classes[::-1] if change == 'classes' else classes
    checkpoint = find_initial_checkpoint(run_directory, config, classes)
    assert (checkpoint is not None) == (change == 'none')


def test_retrain_repeats_relative_arguments_from_another_directory(
    short_config, run_wsod, read_annotations, tmp_path, monkeypatch
):
    write_images(tmp_path / 'photos/train', 'cat/1.jpg', 'cat/2.jpg', 'dog/1.jpg', size=(64, 48))
    shutil.copy(short_config, tmp_path / 'short.py')
    monkeypatch.chdir(tmp_path)
    flags = ['--split', 'train', '--config', 'short.py', '--cfg-options', 'randomness.seed=7']
    run_wsod('label', 'photos', *flags, '--out', 'out')
    corrections = dict(
        images=[dict(id=0, file_name='dog/1.jpg')],
        annotations=[dict(id=1, image_id=0, category_id=1, bbox=[1, 2, 30, 40])],
        categories=[dict(id=1, name='dog')],
    )
    (tmp_path / 'out/corrections.json').write_text(json.dumps(corrections))
    monkeypatch.chdir(tmp_path / 'out')
    retrain('.')
    assert [image.is_trusted for image in load_results('.').images] == [False, False, True]
    assert read_annotations(tmp_path / 'out')['dog/1.jpg'][0]['bbox'] == [1, 2, 30, 40]
    assert Config.fromfile('run/config.py').randomness.seed == 7


def test_retrain_runs_no_config_that_the_user_has_not_named(labeled, tmp_path):
    write_trusted_boxes(labeled / 'corrections.json')
    (labeled / 'other.py').write_text(f'open({str(tmp_path / "executed")!r}, "w").close()')
    manifest = json.loads((labeled / 'wsod.json').read_text())
    manifest['arguments']['config'] = str(labeled / 'other.py')
    (labeled / 'wsod.json').write_text(json.dumps(manifest))
    with pytest.raises(InputError, match='can run code'):
        retrain(labeled)
    assert not (tmp_path / 'executed').exists()


def test_model_labels_without_training_and_matches_classes_by_name(
    label_job, voc, run_wsod, read_annotations, tmp_path
):
    images, tagged = voc / 'VOC2007/JPEGImages', read_tags(voc).images[:4]
    rows = [f'{i.path.name},x,{"+".join([*i.tags, "aardvark"]).upper()}' for i in tagged]
    (tmp_path / 'tags.csv').write_text('\n'.join(['a,b,c', *rows]))
    flags = [
        '--format',
        'table',
        '--image-column',
        'a',
        '--tag-column',
        'c',
        '--tag-separator',
        '+',
    ]
    flags += ['--images', images, '--model', label_job[0], '--device', 'cpu']
    output = run_wsod('label', tmp_path / 'tags.csv', *flags, '--out', tmp_path / 'out')
    assert re.search(r'does not have.*\s+AARDVARK', output)
    assert not (tmp_path / 'out/run').exists()
    assert read_annotations(tmp_path / 'out').items() <= read_annotations(label_job[0]).items()


def test_config_may_use_a_component_from_outside_the_package(voc, run_wsod, tmp_path):
    changes = {'train_dataloader.sampler.at_least': 8, 'train_dataloader.sampler.at_most': 8}
    config = build_tiny_config('map_refine_sam_dinov2s_voc', '', **changes)
    config.custom_imports.imports.append('color_segmenter')
    config.dump(tmp_path / 'custom.py')
    out = tmp_path / 'out'
    run_wsod('label', voc, '--split', 'val', '--config', tmp_path / 'custom.py', '--out', out)
    assert [len(image.bboxes) > 0 for image in load_results(out).images] == [True] * 7


def test_cooccurring_and_inverted_classes_are_named(
    voc, short_config, run_wsod, read_annotations, tmp_path, monkeypatch
):
    class InvertedInferencer(WSODInferencer):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            self.model.inverted_labels = [0]

    monkeypatch.setattr('wsod_plugin.apis.training.WSODInferencer', InvertedInferencer)
    rows = [f'{index:06}.jpg,red;white{";rare" * (index % 2)}' for index in range(8)]
    (tmp_path / 'tags.csv').write_text('\n'.join(rows))
    images, out = voc / 'VOC2007/JPEGImages', tmp_path / 'out'
    flags = ['--images', images, '--config', short_config, '--out', out]
    output = run_wsod('label', tmp_path / 'tags.csv', *flags)
    for text in (output, (out / 'report.html').read_text('utf-8')):
        assert 'apart: red, white' in text and 'background: rare' in text
    assert {a['category_id'] for image in read_annotations(out).values() for a in image} == {1}
    result = WSODInferencer(out).detect(images / '000000.jpg')
    assert result.scores[result.labels > 0].max() <= 0.1


def test_data_summary_is_printed_before_training(voc, config, run_wsod, tmp_path, capsys):
    expected = run_wsod('inspect', voc).strip()

    def interrupt_training(stage, fraction):
        if stage == 'Training':
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        label(voc, tmp_path, config, on_progress=interrupt_training)
    assert expected in capsys.readouterr().out and CLASSES[0] in expected


def test_detector_config_trains_a_faster_rcnn_that_detect_runs(label_job, voc, run_wsod, tmp_path):
    config = Config.fromfile(label_job[0] / 'detector_config.py')
    config.model.backbone.update(depth=18, init_cfg=None)
    config.model.neck.in_channels = [64, 128, 256, 512]
    config.model.train_cfg.rcnn.sampler.num = 16
    config.model.test_cfg.rpn.max_per_img = 10
    config.train_dataloader.dataset.indices = 4
    config.train_dataloader.dataset.pipeline[2].scale = (128, 96)
    config.val_dataloader.dataset.pipeline[1].scale = (128, 96)
    for loader in (config.train_dataloader, config.val_dataloader):
        loader.update(num_workers=0, persistent_workers=False)
    config.train_cfg.update(max_epochs=1, val_interval=1)
    config.test_dataloader.dataset.pipeline[1].scale = (128, 96)
    config.work_dir = str(tmp_path / 'run')
    runner = WSODRunner.from_cfg(config)
    runner.train()
    assert runner.iter == 2 and 0 < runner.message_hub.get_scalar('train/loss_cls').mean() < 10
    assert len(runner.val_dataloader) == 24 - len(list(label_job[0].glob('coco/images/train/*')))

    image = str(voc / 'VOC2007/JPEGImages/000025.jpg')
    run_wsod('detect', tmp_path / 'run', image, '--out', tmp_path / 'found')
    [result] = read_results(tmp_path / 'found/detections.json').images
    runner.model.cfg = config
    expected = inference_detector(runner.model.eval(), image).pred_instances.cpu().numpy()
    assert len(expected) and result.bboxes == pytest.approx(expected.bboxes, abs=0.1)
