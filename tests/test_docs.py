"""The manual's commands and code, with our configs scaled down to fit the scenes."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, build_tiny_config
from scenes import CLASSES, scene

from wsod_plugin.cli import main
from wsod_plugin.datasets.formats import read_tags
from wsod_plugin.visualization.drawing import save_image

PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md'))]


def find_code_blocks(page, *kinds):
    found = re.findall(r'^```(\w+)\n(.*?)^```', page.read_text('utf-8'), re.M | re.S)
    return [(kind, text) for kind, text in found if kind in kinds]


@pytest.fixture
def docs_workspace(voc, tmp_path, monkeypatch):
    """A working directory with the files that the pages assume."""

    def write_tiny_config(name):
        path = tmp_path / 'configs' / Path(name).with_suffix('.py')
        path.parent.mkdir(parents=True, exist_ok=True)
        build_tiny_config(name, voc, work_dir='').dump(path)
        path.write_text(re.sub(r'(?m)^work_dir = .*', '', path.read_text()))
        return str(path)

    for number in range(12):
        image, _, labels = scene(number, 96, 128)
        for directory in (f'photos/{CLASSES[label]}' for label in labels):
            save_image(tmp_path / directory / f'{number}.jpg', image)
    save_image(tmp_path / 'new_photos/0.jpg', scene(50, 96, 128)[0])
    monkeypatch.setattr('wsod_plugin.config_path', write_tiny_config)
    monkeypatch.setattr('wsod_plugin.apis.loading.config_path', write_tiny_config)
    monkeypatch.setenv('WSOD_CACHE', str(tmp_path / 'cache'))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    return write_tiny_config


def run_line(line, write_tiny_config, monkeypatch):
    program, *arguments = shlex.split(line.removeprefix('PYTHONPATH=. '), comments=True)
    if program == 'wsod' and 'review' in arguments[:1]:
        return None  # It serves until interrupted. tests/review runs it.
    if program == 'wsod' and 'export' in arguments[:1]:
        pytest.importorskip('onnx')
    if program == 'wsod':
        return main(arguments)
    for argument in arguments:
        if argument.startswith('configs/'):
            write_tiny_config(argument.removeprefix('configs/'))
    # In this process, for speed: test_tools.py starts the launchers themselves.
    script = ROOT / program.replace('dist_', '').replace('.sh', '.py')
    monkeypatch.setattr(sys, 'argv', [str(script), *arguments])
    runpy.run_path(str(script), run_name='__main__')


@pytest.mark.parametrize(
    'page',
    [page for page in PAGES if find_code_blocks(page, 'sh', 'python')],
    ids=lambda page: page.name,
)
def test_the_commands_and_code_run(page, docs_workspace, monkeypatch):
    for kind, text in find_code_blocks(page, 'sh', 'python'):
        if kind == 'sh':
            for line in text.splitlines():
                run_line(line, docs_workspace, monkeypatch)
                if out := re.search(r'--(?:out|work-dir) (\S+)', line):
                    assert Path(out[1]).exists()
        elif name := re.match(r'# (\w+\.py)\n', text):
            Path(name[1]).write_text(text)
        else:
            exec(text, {})


def test_the_example_tables_say_the_same(tmp_path):
    for name in ('beach', 'sofa', 'empty_room'):
        save_image(tmp_path / f'{name}.jpg', scene(0)[0])
    found = []
    for _, text in find_code_blocks(ROOT / 'docs/data.md', 'csv'):
        (tmp_path / 'tags.csv').write_text(text)
        found.append({i.name: i.tags for i in read_tags(tmp_path / 'tags.csv').images})
    assert (
        found == [{'beach.jpg': ['dog', 'person'], 'sofa.jpg': ['cat'], 'empty_room.jpg': []}] * 2
    )


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    targets = re.findall(r'\]\(([^)#:]+)[)#]', page.read_text('utf-8'))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_zoo_and_the_metafile_list_every_config_and_agree():
    zoo = (ROOT / 'docs/model_zoo.md').read_text('utf-8')
    models = yaml.safe_load((ROOT / 'configs/metafile.yml').read_text('utf-8'))['Models']
    configs = {
        path.stem for glob in ('*.py', 'imagenet/*.py') for path in ROOT.glob(f'configs/{glob}')
    }
    assert {Path(model['Config']).stem for model in models} == configs
    for model in models:
        row = re.search(rf'(?m)^\|.*`{model["Name"]}`.*', zoo)[0]
        for result in model['Results']:
            assert all(f'| {figure} ' in row for figure in result['Metrics'].values())
