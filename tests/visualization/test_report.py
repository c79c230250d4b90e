import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_images

from wsod_plugin.structures.results import ImageResult, Results
from wsod_plugin.visualization import report

CHROMIUM = shutil.which('chromium') or shutil.which('chromium-browser')
NAME = '<img src=x onerror=document.title=1> #?%41.png'
CLASSES = ['cat', '</script><b>dog']
FLAGS = (
    '--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync '
    '--disable-background-networking --disable-component-update --virtual-time-budget=20000 '
    '--dump-dom'
)
# Operates the controls, and records the page's state after each step.
SCRIPT = """<script>(async () => {
const states = {};
async function recordState(step) {
  await new Promise(resolve => setTimeout(resolve, 200));
  const root = getElement('viewer').open ? getElement('viewer') : getElement('images');
  const select = selector => [...root.querySelectorAll(selector)];
  const getTexts = selector => select(selector).map(element => element.textContent);
  const image = Object.assign(select('img')[0], {loading: 'eager'});
  await new Promise(resolve => setTimeout(resolve, 200));
  states[step] = {captions: getTexts('figcaption'), bboxes: getTexts('.bbox'),
    heatmaps: select('.heatmap').length, masks: select('.mask').map(m => m.getAttribute('d')),
    count: getElement('count').textContent, title: document.title, imageWidth: image.naturalWidth,
    warnings: getElement('warnings').textContent};
}
function setValue(id, value, type) {
  getElement(id).value = value;
  getElement(id).dispatchEvent(new Event(type));
}
await recordState('initial');
getElement('next').click(); await recordState('next page');
getElement('previous').click(); setValue('score', 10, 'input'); await recordState('low score');
setValue('class', 1, 'change'); await recordState('one class');
getElement('heatmaps').click(); getElement('masks').click(); await recordState('overlays');
setValue('class', -1, 'change');
document.querySelector('.frame').click(); await recordState('enlarged');
getElement('viewer').dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}));
await recordState('next image');
document.body.textContent = 'STATES' + JSON.stringify(states) + 'END';
})()</script>"""


def make_result(score, label, **fields):
    bboxes = np.array([[60.0, 40, 300, 200]])
    return ImageResult(None, 400, 600, bboxes, np.array([score]), np.array([label]), **fields)


@pytest.mark.skipif(not CHROMIUM, reason='needs Chromium')
def test_page_controls_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.setattr(report, 'MAX_PREVIEWS', 3)
    write_images(tmp_path / 'my photos', 'certain.png', NAME, size=(600, 400))
    uncertain = make_result(
        0.4,
        1,
        polygons=[[np.array([[60, 40], [300, 40], [300, 200]])]],
        heatmaps={1: np.zeros((4, 6), np.uint8)},
        certainty=0.1,
    )
    images, names = [make_result(0.3, 0)] * 69 + [uncertain], ['certain.png'] * 69 + [NAME]
    results = Results(images, names, tmp_path / 'my photos', CLASSES, ['<b>inverted'])
    report.write_report(results, tmp_path / 'staging/files', [0.25, 0.5], tmp_path / 'out')
    page = (tmp_path / 'staging/files').rename(tmp_path / 'out') / 'report.html'
    page.write_text(page.read_text('utf-8') + SCRIPT, 'utf-8')
    command = [CHROMIUM, *FLAGS.split(), f'--user-data-dir={tmp_path}/profile', page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    states = json.loads(html.unescape(re.search(r'STATES(\{.*\})END', dom)[1]))

    def get_state(step, *keys):
        return tuple(states[step][key] for key in keys)

    assert states['initial']['captions'][:2] == [NAME, 'certain.png']
    assert get_state('initial', 'bboxes', 'imageWidth') == (['cat 0.30'] * 59, 480)
    assert get_state('next page', 'count', 'imageWidth') == ('61–70 of 70 images', 600)
    assert len(states['low score']['bboxes']) == 60
    dog_bboxes = [f'{CLASSES[1]} 0.40']
    assert get_state('one class', 'captions', 'bboxes', 'heatmaps') == ([NAME], dog_bboxes, 0)
    assert get_state('overlays', 'heatmaps', 'masks') == (1, ['M200 200 1000 200 1000 1000Z'])
    assert get_state('enlarged', 'bboxes', 'heatmaps', 'imageWidth') == (dog_bboxes, 1, 600)
    assert states['next image']['captions'] == ['certain.png']
    assert get_state('next image', 'title', 'warnings') == ('wsod report', '<b>inverted')


def test_large_report_decodes_only_previews_and_images_that_browsers_cannot_show(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(report, 'MAX_PREVIEWS', 1)
    write_images(tmp_path, 'first.jpg', 'last.tif')
    names = ['first.jpg', *['never_opened.jpg'] * 998, 'last.tif']
    report.write_report(Results([make_result(1, 0)] * 1000, names, tmp_path, CLASSES), tmp_path)
    assert sorted(path.name for path in (tmp_path / 'report').iterdir()) == ['0.jpg', '999.jpg']


def test_every_box_above_its_threshold_is_listed(tmp_path):
    write_images(tmp_path, 'crowd.jpg')
    crowd = replace(
        make_result(1, 0),
        bboxes=np.ones((80, 4)),
        scores=np.array([0.9] * 50 + [0.1] * 30),
        labels=np.zeros(80, int),
    )
    page = report.write_report(Results([crowd], ['crowd.jpg'], tmp_path, ['cat']), tmp_path, [0.5])
    data = json.loads(re.search(r'application/json">(.*?)</script>', page.read_text('utf-8'))[1])
    assert len(data['images'][0]['bboxes']) == 50
