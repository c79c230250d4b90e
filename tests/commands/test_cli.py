"""Argument handling, imports, and the commands that need no trained model."""

import sys

import numpy as np
import pytest
from helpers import run_tool
from mmdet.datasets.transforms import LoadProposals
from mmengine.fileio import load

from wsod_plugin.proposals import selective_search
from wsod_plugin.utils.images import read_image

IMPORT_CHECK = """
import sys
data, sys.argv[0] = sys.argv[1], 'wsod'
from wsod_plugin.apis import load_results, retrain
from wsod_plugin.cli import main
main(['inspect', data]), main(['cache'])
try:
    main(['--help'])
except SystemExit:
    print('Imported:', sys.modules.keys() & {'torch', 'mmengine', 'mmdet', 'mmcv'})
"""


def test_help_inspect_and_cache_import_neither_torch_nor_openmmlab(voc):
    process = run_tool(sys.executable, '-c', IMPORT_CHECK, voc)
    assert process.stdout.endswith('Imported: set()\n'), process.stdout + process.stderr


@pytest.mark.parametrize(
    'command',
    [
        'train {data} --out out',
        'label {data} --out out',
        'label {data} --model voc --out out',
        'eval voc {data}',
        'detect voc {data} --out out',
    ],
)
def test_unusable_device_is_refused_before_any_output(
    command, voc, run_wsod, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match='cuda:99'):
        run_wsod(*command.format(data=voc).split(), '--device', 'cuda:99')
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ('command', 'message'),
    [
        ('train data --out out --cfg-options seed', 'KEY=VALUE'),
        ('review out --port 70000', '65535'),
        ('detect voc photos --out out --score-thr 30', 'between 0 and 1'),
        ('export voc --out model.pth', '.onnx'),
        ('export voc --out existing.onnx', '--overwrite'),
        ('label data --model voc --out out --cfg-options a=1', 'trains nothing'),
    ],
)
def test_invalid_argument_is_named(command, message, run_wsod, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'existing.onnx').touch()
    with pytest.raises(SystemExit) as error:
        run_wsod(*command.split())
    assert message in str(error.value) + capsys.readouterr().err


@pytest.mark.parametrize(
    ('flags', 'expected'),
    [('', ('out', None, None)), ('--port 9000 --device cpu', ('out', 9000, 'cpu'))],
)
def test_review_passes_its_flags_to_the_server(flags, expected, run_wsod, monkeypatch):
    calls = []
    monkeypatch.setattr('wsod_plugin.review.serve', lambda *arguments: calls.append(arguments))
    run_wsod('review', 'out', *flags.split())
    assert calls == [expected]


def test_mmdet_loads_the_proposals(voc, run_wsod, tmp_path):
    images = voc / 'VOC2007/JPEGImages'
    run_wsod('proposals', images, '--out', tmp_path / 'p.pkl', '--max-boxes', 20)
    entry = load(tmp_path / 'p.pkl')['JPEGImages/000003.jpg']
    expected = selective_search(read_image(images / '000003.jpg'), 20)
    assert np.array_equal(LoadProposals()({'proposals': entry})['proposals'], expected)
    with pytest.raises(SystemExit, match='--overwrite'):
        run_wsod('proposals', images, '--out', tmp_path / 'p.pkl', '--max-boxes', 5)
