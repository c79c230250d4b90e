"""The JSON API and the corrections file, through Flask's test client."""

import io
import json
import os

import numpy as np
import pytest
from PIL import ExifTags, Image
from review_support import (
    CLASSES,
    HEIGHT,
    MARKUP_NAME,
    MODEL_BBOX,
    NAMES,
    WIDTH,
    make_result,
    make_state,
    read_corrections,
    write_results,
)

from wsod_plugin.datasets import TagDataset
from wsod_plugin.errors import InputError
from wsod_plugin.review.retraining import Retrainer
from wsod_plugin.review.routes import create_app
from wsod_plugin.review.segmenter import SegmenterClient
from wsod_plugin.review.session import ReviewSession
from wsod_plugin.structures.results import Results

BOX = ['zebra', 1.25, 2.5, 30.1, 40.7]


class Client:
    def __init__(self, directory):
        self.session = ReviewSession(directory)
        app = create_app(self.session, SegmenterClient(None), Retrainer(directory, None))
        self.http = app.test_client()
        images = self.http.get('/api/index').json['images']
        self.urls = {image['name']: f'/api/images/{image["id"]}' for image in images}

    def get_state(self, name):
        return self.http.get(self.urls[name]).json['state']

    def save_state(self, name, status, *rows, **options):
        body = {'base': self.get_state(name), 'edited': make_state(status, *rows)}
        return self.http.put(self.urls[name], json=body, **options)


@pytest.fixture
def client(directory):
    return Client(directory)


def test_boxes_option_reads_accepted_images_and_ignores_drafts(client, directory):
    client.save_state(MARKUP_NAME, 'accepted', BOX)
    client.save_state(NAMES[0], 'accepted')
    client.save_state(NAMES[2], 'draft', BOX)
    assert read_corrections(directory, 'drafts') == {NAMES[2]: [BOX]}
    table = directory.parent / 'tags.csv'
    rows = (f'photos/{name},{tag}' for name, tag in zip(NAMES, [*CLASSES, 'cat']))
    table.write_text('\n'.join(['image,tags', *rows]), 'utf-8')
    dataset = TagDataset(str(table), boxes=str(directory / 'corrections.json'))
    first, second, *others = (
        next(item for item in dataset.items() if item['img_path'].endswith(name)) for name in NAMES
    )
    assert first['trusted_instances'] == []
    [instance] = second['trusted_instances']
    assert dataset.metainfo['classes'][instance['bbox_label']] == 'zebra'
    assert instance['bbox'] == pytest.approx(BOX[1:])
    assert not any('trusted_instances' in item for item in others)


def test_boxes_option_distinguishes_files_with_one_name(directory):
    root, names = directory.parent / 'photos', ['first.png', NAMES[0]]
    (root / names[0]).hardlink_to(root / names[1])
    write_results(directory, Results([make_result([0])] * 2, names, root, CLASSES))
    Client(directory).save_state(names[0], 'accepted', BOX)
    table = directory.parent / 'tags.csv'
    table.write_text(f'image,tags\nphotos/{names[0]},zebra\nphotos/{names[1]},cat\n')
    items = TagDataset(str(table), boxes=str(directory / 'corrections.json')).items()
    trusted_paths = [item['img_path'] for item in items if 'trusted_instances' in item]
    assert trusted_paths == [str(root / names[0])]


def test_pycocotools_reads_the_corrections(client, directory):
    from pycocotools.coco import COCO

    client.save_state(NAMES[0], 'accepted', BOX, ['cat', -5, 0, 999, 10])
    Client(directory).save_state(NAMES[2], 'accepted', BOX)
    coco = COCO(str(directory / 'corrections.json'))
    rows = [
        (
            coco.imgs[row['image_id']]['file_name'],
            coco.cats[row['category_id']]['name'],
            row['bbox'],
        )
        for row in coco.anns.values()
    ]
    assert rows == [
        (NAMES[0], 'zebra', [1.25, 2.5, 28.85, 38.2]),
        (NAMES[0], 'cat', [0, 0, WIDTH, 10]),
        (NAMES[2], 'zebra', [1.25, 2.5, 28.85, 38.2]),
    ]


def test_reset_removes_the_entry(client, directory):
    original = client.get_state(NAMES[0])
    client.save_state(NAMES[0], 'accepted', BOX)
    client.save_state(NAMES[0], 'unreviewed', ['cat', *MODEL_BBOX])
    assert client.get_state(NAMES[0]) == original
    assert read_corrections(directory) == read_corrections(directory, 'drafts') == {}


def test_unknown_images_classes_and_fields_are_preserved(directory):
    annotation = dict(id=1, image_id='7', category_id=1, bbox=[1, 2, 3, 4], iscrowd=1, note='x')
    existing = {
        'licenses': [{'id': 1}],
        'images': [{'id': '7', 'file_name': 'removed.png', 'license': 1}],
        'categories': [{'id': 1, 'name': 'okapi'}, {'id': 5, 'name': 'zebra'}],
        'annotations': [annotation],
    }
    (directory / 'corrections.json').write_text(json.dumps(existing))
    Client(directory).save_state(NAMES[0], 'accepted', BOX, ['cat', *MODEL_BBOX])
    saved = json.loads((directory / 'corrections.json').read_text())
    assert all(saved[key][: len(rows)] == rows for key, rows in existing.items())
    assert read_corrections(directory)[NAMES[0]] == [BOX, ['cat', *MODEL_BBOX]]


def test_corrections_follow_their_images_when_the_root_changes(client, directory):
    client.save_state(NAMES[0], 'accepted', BOX)
    names = [f'photos/{NAMES[0]}', 'more/new.png']
    write_results(directory, Results([make_result([0])] * 2, names, directory.parent, CLASSES))
    Client(directory).save_state(names[1], 'accepted')
    assert read_corrections(directory) == {names[0]: [BOX], names[1]: []}


def test_trusted_images_of_an_earlier_boxes_file_are_retrained_on(directory):
    images = [make_result([0], is_trusted=True)] * 2 + [make_result([0])]
    write_results(directory, Results(images, NAMES[:3], directory.parent / 'photos', CLASSES))
    client = Client(directory)
    client.save_state(NAMES[1], 'unreviewed', BOX)
    client.session.prepare_retraining()
    assert read_corrections(directory) == {NAMES[0]: [['cat', *MODEL_BBOX]]}
    assert read_corrections(directory, 'drafts') == {NAMES[1]: [BOX]}


def test_retraining_requires_an_accepted_image(client):
    client.save_state(NAMES[0], 'draft', BOX)
    response = client.http.post('/api/retraining')
    assert response.status_code == 400 and 'Accept at least one' in response.json['error']


@pytest.mark.parametrize(
    'content', ['', '{"images": [', '[]', '{"images": [{}], "categories": []}']
)
def test_invalid_corrections_file_is_reported_and_not_overwritten(client, directory, content):
    (directory / 'corrections.json').write_text(content)
    response = client.save_state(NAMES[0], 'accepted', BOX)
    assert response.status_code == 500 and 'corrections.json' in response.json['error']
    with pytest.raises(InputError, match=r'corrections\.json is not a valid COCO file'):
        ReviewSession(directory)
    assert (directory / 'corrections.json').read_text() == content


def test_failed_write_keeps_the_previous_file_and_state(client, directory, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError('No space left on device')

    client.save_state(NAMES[0], 'accepted', BOX)
    monkeypatch.setattr(os, 'fsync', raise_disk_full)
    response = client.save_state(NAMES[0], 'accepted')
    assert response.status_code == 500 and 'No space' in response.json['error']
    assert read_corrections(directory) == {NAMES[0]: [BOX]}
    assert len(client.get_state(NAMES[0])['boxes']) == 1


@pytest.mark.parametrize(
    'status, row',
    [
        ('finished', BOX),
        ('draft', ['okapi', 1, 2, 3, 4]),
        ('draft', ['cat', 1, 2, 3]),
        ('draft', ['cat', 1, 2, 3, None]),
        ('draft', ['cat', 1, 2, 3, float('nan')]),
        ('draft', ['cat', 5, 2, 3, 4]),
        ('draft', ['cat', 900, 2, 950, 4]),
    ],
)
def test_invalid_edit_is_rejected(client, directory, status, row):
    assert client.save_state(NAMES[0], status, row).status_code == 400
    assert not (directory / 'corrections.json').exists()


@pytest.mark.parametrize(
    'headers',
    [
        {'Host': 'other.test'},
        {'Host': 'localhost.other.test:8765'},
        {'Origin': 'http://other.test'},
        {'Origin': 'http://localhost:1234'},
        {'Origin': 'null'},
        {'Sec-Fetch-Site': 'cross-site'},
        {'Sec-Fetch-Site': 'same-site'},
    ],
)
def test_other_hosts_and_origins_are_refused(client, directory, headers):
    for url in ('/', '/static/main.js', '/api/index', f'{client.urls[NAMES[0]]}/full.jpg'):
        assert client.http.get(url, headers=headers).status_code == 403
        assert client.http.get(url, headers={'Host': 'localhost:9000'}).status_code == 200
    assert client.save_state(NAMES[0], 'accepted', headers=headers).status_code == 403
    assert not (directory / 'corrections.json').exists()


def test_files_outside_the_data_set_are_not_served(client, directory):
    outside = directory.parent / 'outside.png'
    Image.new('RGB', (WIDTH, HEIGHT)).save(outside)
    names = ['../outside.png', str(outside)]
    write_results(
        directory, Results([make_result([0])] * 2, names, directory.parent / 'photos', CLASSES)
    )
    tampered = Client(directory)
    urls = [f'{url}/full.jpg' for url in (*tampered.urls.values(), client.urls[NAMES[0]])]
    urls += ['/static/../routes.py', '/static/%2e%2e/routes.py', '/corrections.json']
    assert [tampered.http.get(url).status_code for url in urls] == [404] * 6


@pytest.mark.parametrize('name', ['rotated.jpg', 'rotated.tiff'])
def test_pixels_are_upright(directory, name):
    upright = Image.open(directory.parent / 'photos' / NAMES[0])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(directory.parent / name, exif=exif)
    write_results(directory, Results([make_result([0])], [name], directory.parent, CLASSES))
    client = Client(directory)
    url = f'{client.urls[name]}/full.jpg'
    response = client.http.get(url)
    assert np.abs(np.array(Image.open(io.BytesIO(response.data)), int) - upright).mean() < 3
    headers = {'If-None-Match': response.headers['ETag']}
    assert client.http.get(url, headers=headers).status_code == 304


def test_resized_or_missing_image_is_reported(client, directory):
    Image.new('RGB', (30, 20)).save(directory.parent / 'photos' / NAMES[0])
    (directory.parent / 'photos' / NAMES[2]).unlink()
    assert 'is 30x20' in client.http.get(f'{client.urls[NAMES[0]]}/full.jpg').json['error']
    assert NAMES[2] in client.http.get(f'{client.urls[NAMES[2]]}/full.jpg').json['error']


def test_format_1_directory_opens(directory):
    detections = {
        'info': {'image_root': str(directory.parent / 'photos')},
        'images': [{'id': 1, 'file_name': NAMES[0], 'height': HEIGHT, 'width': WIDTH}],
        'categories': [{'id': 1, 'name': 'cat'}],
        'annotations': [dict(id=1, image_id=1, category_id=1, bbox=[1, 2, 3, 4], score=0.5)],
    }
    (directory / 'detections.json').write_text(json.dumps(detections))
    client = Client(directory)
    assert client.get_state(NAMES[0])['boxes'] == [dict(bbox=[1, 2, 4, 6], label='cat', score=0.5)]
    assert client.http.get(f'{client.urls[NAMES[0]]}/thumbnail.jpg').mimetype == 'image/jpeg'
