"""Data, server processes and lightweight workers for the review tests. Imports without torch."""

import json
import re
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image, ImageDraw

from wsod_plugin import apis
from wsod_plugin.cli import main
from wsod_plugin.datasets.formats import write_detections
from wsod_plugin.errors import InputError
from wsod_plugin.review import retraining, segmenter
from wsod_plugin.structures.results import ImageResult, Results
from wsod_plugin.utils.images import read_image

MARKUP_CLASS = '<b>dog</b>'
MARKUP_NAME = 'b/<img src=x onerror=alert(1)> é#?%.png'
CLASSES = ['cat', MARKUP_CLASS, 'zebra']
NAMES = ['a/first.png', MARKUP_NAME, 'a/third.png', 'a/fourth.png']  # In review order.
HEIGHT, WIDTH = 200, 300
MODEL_BBOX = [20, 30, 120, 130]
MISSED_BBOX = [180, 60, 260, 160]
RETRAINED_BBOX = [40, 50, 100, 110]
TIMEOUT_SECONDS = 300


def make_result(labels, certainty=0.5, **fields):
    bboxes = np.tile(np.array(MODEL_BBOX, float), (len(labels), 1))
    scores, labels = np.full(len(labels), certainty), np.array(labels, int)
    return ImageResult(None, HEIGHT, WIDTH, bboxes, scores, labels, certainty=certainty, **fields)


def write_results(directory, results):
    directory.mkdir(exist_ok=True)
    (directory / 'wsod.json').write_text('{"format": 1, "command": "label", "job": ""}')
    write_detections(results, directory)
    return directory


def write_label_directory(parent):
    """Write four images, each with a model box and a missed object. Return the output directory."""
    root = parent / 'photos'
    picture = Image.new('RGB', (WIDTH, HEIGHT), 'gray')
    for (x1, y1, x2, y2), color in ((MODEL_BBOX, 'blue'), (MISSED_BBOX, 'red')):
        ImageDraw.Draw(picture).rectangle((x1, y1, x2 - 1, y2 - 1), color)
    for name in NAMES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name)
    images = [make_result([k], c) for k, c in ((0, 0.1), (1, 0.8), (0, 0.2), (0, 0.3))]
    return write_results(parent / 'out', Results(images[::-1], NAMES[::-1], root, CLASSES))


def read_corrections(directory, section=None):
    """Return {file_name: [[class, x1, y1, x2, y2], ...]} of the accepted images or of 'drafts'."""
    data = json.loads((directory / 'corrections.json').read_text())
    classes = {category['id']: category['name'] for category in data['categories']}
    data = data[section] if section else data
    boxes = {image['id']: [] for image in data['images']}
    for annotation in data['annotations']:
        x, y, width, height = annotation['bbox']
        row = [classes[annotation['category_id']], x, y, round(x + width, 2), round(y + height, 2)]
        boxes[annotation['image_id']].append(row)
    return {image['file_name']: boxes[image['id']] for image in data['images']}


def make_state(status, *rows):
    return {'status': status, 'boxes': [{'label': row[0], 'bbox': row[1:]} for row in rows]}


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := predicate()):
        assert time.monotonic() < deadline, 'timeout'
        time.sleep(0.05)
    return value


class ColorSegmenter:
    """Returns the box of the pixels that have the clicked color, then the whole image."""

    def prepare(self, path):
        path.with_suffix('.prepared').touch()

    def predict_bboxes(self, path, x, y):
        image = read_image(path)
        rows, columns = np.nonzero((image == image[int(y), int(x)]).all(2))
        bbox = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        return np.array([bbox, [0, 0, WIDTH, HEIGHT]], float)


def run_color_segmenter(send_message, device):
    segmenter.answer_requests(send_message, ColorSegmenter())


def run_loading_segmenter(send_message, device):
    sys.stdin.read()


def run_missing_segmenter(send_message, device):
    raise InputError('no weights')


def retrain_on_signal(directory, device, on_progress):
    """Wait for the file 'finish' or 'fail', then give every unlisted image RETRAINED_BBOX."""
    accepted = read_corrections(directory)
    print('Output of a library must not corrupt the messages.')
    on_progress('Training', 0.5)
    wait_until(lambda: (directory / 'finish').exists() or (directory / 'fail').exists())
    if (directory / 'fail').exists():
        raise InputError('the loss is NaN')
    results = apis.load_results(directory)
    for index, name in enumerate(results.names):
        rows = accepted.get(name, [['zebra', *RETRAINED_BBOX]])
        result = make_result([CLASSES.index(row[0]) for row in rows], is_trusted=name in accepted)
        results.images[index] = replace(result, bboxes=np.array([row[1:] for row in rows], float))
    write_detections(results, directory)
    return SimpleNamespace(notes=[])


def run_signaled_retraining(*arguments):
    apis.retrain = retrain_on_signal
    retraining.run_retraining(*arguments)


def run_server(directory, port, segmenter_name, retraining_name):
    """Run `wsod review`, with workers from this module in place of those that need torch."""
    segmenter.run_segmenter = globals()[segmenter_name]
    if retraining_name:
        retraining.run_retraining = globals()[retraining_name]
    main(['review', directory, '--port', port])
    assert 'torch' not in sys.modules


class ServerProcess:
    """`wsod review` in a child process, on a free loopback port unless `port` is given."""

    def __init__(
        self, directory, port=None, segmenter='run_color_segmenter',
        retraining='run_signaled_retraining',
    ):  # fmt: skip
        with socket.create_server(('127.0.0.1', port or 0)) as probe:
            self.port = probe.getsockname()[1]
        paths = [str(Path(__file__).parent), str(Path(__file__).parents[2])]
        code = (
            f'import sys; sys.argv[0] = "wsod"; sys.path[:1] = {paths!r};'
            'from review_support import run_server; run_server(*sys.argv[1:])'
        )
        arguments = [str(directory), str(self.port), segmenter, retraining]
        self.process = subprocess.Popen(
            [sys.executable, '-c', code, *arguments], stdout=subprocess.PIPE, text=True
        )
        self.url = re.search(r'http://\S+', self.process.stdout.readline())[0]

    def request_json(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f'{self.url}api/{path}', data, {'Content-Type': 'application/json'}, method=method
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)

    def stop(self):
        self.process.terminate()
        self.process.stdout.close()
        return self.process.wait(TIMEOUT_SECONDS)
