"""No command loses a user's edits, inputs or earlier results."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from helpers import ROOT, get_tool_environment, write_images

from wsod_plugin.apis import load_results, retrain
from wsod_plugin.datasets.formats import read_results
from wsod_plugin.errors import InputError


def read_tree(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob('*') if p.is_file()}


def test_same_command_keeps_edits_and_reuses_the_model(labeled, voc, config, run_wsod):
    names = ('detections.json', 'voc/**/*.xml', 'yolo/**/0*.txt')
    edited_paths = [next(labeled.glob(name)) for name in names]
    for path in edited_paths:
        path.write_text(path.read_text() + '\n')
    kept_paths = [*edited_paths, *labeled.glob('run/*.pth')]
    expected = [(path.read_bytes(), path.stat().st_mtime_ns) for path in kept_paths]
    (labeled / 'report.html').unlink()
    output = run_wsod('label', voc, '--config', config, '--out', labeled)
    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in kept_paths] == expected
    assert all(path.name in output for path in edited_paths)
    assert (labeled / 'report.html').exists()


def test_overwrite_keeps_files_that_wsod_did_not_write(labeled, voc, short_config, run_wsod):
    (labeled / 'yolo/runs/detect').mkdir(parents=True)
    user_paths = [labeled / 'yolo/runs/detect/best.pt', labeled / 'corrections.json']
    for path in user_paths:
        path.write_text('user data')
    command = ('label', voc, '--split', 'val', '--config', short_config, '--out', labeled)
    with pytest.raises(SystemExit, match='--overwrite'):
        run_wsod(*command)
    assert len(load_results(labeled).images) == 24
    assert 'edited' not in run_wsod(*command, '--overwrite')
    assert len(load_results(labeled).images) == len(list(labeled.glob('voc/**/*.xml'))) == 7
    assert [path.read_text() for path in user_paths] == ['user data'] * 2


@pytest.mark.parametrize(
    'flags',
    [
        ['--cfg-options', 'model.backbone.type=Missing'],
        ['--config', 'missing'],
        ['--device', 'missing'],
        ['--boxes', 'missing.json'],
        ['--boxes', 'labeled/detections.json'],
        ['--model', 'labeled'],
    ],
    ids=' '.join,
)
def test_invalid_job_with_overwrite_changes_nothing(
    labeled, voc, config, run_wsod, monkeypatch, flags
):
    monkeypatch.chdir(labeled.parent)
    expected = read_tree(labeled)
    with pytest.raises(SystemExit, match=r'(?i)missing|among the results'):
        run_wsod('label', voc, '--config', config, '--out', labeled, '--overwrite', *flags)
    assert read_tree(labeled) == expected


def test_export_that_is_the_input_is_not_overwritten(labeled, config, run_wsod):
    expected = read_tree(labeled)
    with pytest.raises(SystemExit, match='contains the input'):
        run_wsod('label', labeled / 'voc', '--config', config, '--out', labeled, '--overwrite')
    assert read_tree(labeled) == expected


def test_output_inside_the_data_never_changes_what_is_read(short_config, run_wsod, tmp_path):
    photos = tmp_path / 'photos'
    write_images(photos, 'cat/1.jpg', 'cat/2.jpg', 'dog/3.jpg', 'dog/4.jpg')
    (tmp_path / 'tags.csv').write_text('photos/cat/1.jpg,cat\nphotos/dog/3.jpg,dog')
    expected = run_wsod('inspect', photos, '--json')
    for data, out in (
        (photos, photos),
        (photos, photos / 'dog'),
        (tmp_path / 'tags.csv', tmp_path),
    ):
        with pytest.raises(SystemExit, match='contains the input'):
            run_wsod('label', data, '--config', short_config, '--out', out)
    run_wsod('label', photos, '--config', short_config, '--out', photos / 'out')
    assert run_wsod('inspect', photos, '--json') == expected


def test_format_1_directory_opens_and_is_never_changed(labeled, voc, config, run_wsod):
    (labeled / 'wsod.json').write_text('{"format": 1, "command": "label", "job": "0"}')
    (labeled / 'corrections.json').write_text('{}')
    (labeled / '.wsod.lock').unlink(missing_ok=True)
    expected = read_tree(labeled)
    with pytest.raises(SystemExit, match='format 1'):
        run_wsod('label', voc, '--config', config, '--out', labeled, '--overwrite')
    with pytest.raises(InputError, match='--boxes'):
        retrain(labeled)
    assert len(load_results(labeled).images) == 24 and read_tree(labeled) == expected


def test_format_1_run_detects_and_is_never_changed(voc, short_config, run_wsod, tmp_path):
    fixtures = ROOT / 'tests/data/format1'
    run = shutil.copytree(fixtures / 'map_refine', tmp_path / 'run')
    (run / 'wsod.json').write_text('{"format": 1, "command": "train", "job": "0"}')
    expected = read_tree(run)
    with pytest.raises(SystemExit, match='format 1'):
        run_wsod('train', voc, '--config', short_config, '--out', run, '--overwrite')
    run_wsod('detect', run, fixtures / 'scene.png', '--out', tmp_path / 'out')
    *bbox, _, _ = json.loads((fixtures / 'expected.json').read_text())['map_refine'][0]
    [result] = read_results(tmp_path / 'out/detections.json').images
    assert result.bboxes[0] == pytest.approx(bbox, abs=0.5) and read_tree(run) == expected


def test_killed_job_resumes_to_the_same_files(
    label_job, voc, config, run_wsod, read_annotations, tmp_path
):
    arguments = ['label', voc, '--config', config, '--out', tmp_path]
    command = [sys.executable, '-m', 'wsod_plugin', *arguments]
    with subprocess.Popen(command, env=get_tool_environment()) as process:
        while process.poll() is None and not any(tmp_path.glob('.*/*/run/last_checkpoint')):
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(SystemExit, match='locked'):
                run_wsod(*arguments, '--split', 'val', '--overwrite')
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    run_wsod(*arguments)
    assert read_annotations(tmp_path) == read_annotations(label_job[0])

    def list_files(directory):  # Each attempt has a log directory, named by its start time.
        return {path for path in read_tree(directory) if not path.as_posix().startswith('run/2')}

    assert list_files(tmp_path) == list_files(label_job[0])
    assert any('resumed epoch' in path.read_text() for path in tmp_path.glob('run/*/*.log'))
