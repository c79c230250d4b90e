import json

import pytest

from wsod_plugin.datasets import TagDataset
from wsod_plugin.datasets.formats import read_tags
from wsod_plugin.errors import InputError

ROW = '1 .5 .5 .5 .2\n'  # A dog at 10, 12, 30, 18 in a 40x30 image.
BBOX = [10, 12, 30, 18]
NAMES = 'names: [cat, dog]\n'
RECTANGLE = dict(x=25, y=40, width=50, height=20, rectanglelabels=['dog'])


def build_task(name, *annotations):
    """Return a Label Studio task. Each annotation is a list of (control, value) pairs."""
    return dict(
        data=dict(photo=f'/data/upload/1/0123abcd-{name}'),
        annotations=[dict(result=[dict(from_name=n, value=v) for n, v in a]) for a in annotations],
    )


BOX_FILES = {
    'yolo': {'labels/a.txt': ROW, 'data.yaml': NAMES},
    'yolo polygon': {'labels/a.txt': '1 .25 .4 .75 .5 .5 .6', 'classes.txt': 'cat\r\ndog\r\n'},
    'yolo with score': {'images/a.txt': '1 .5 .5 .5 .2 0.93', 'obj.names': 'cat\ndog'},
    'cvat': {
        'x.xml': '<annotations><image name="a.jpg" width="40" height="30">'
        '<box label="dog" xtl="17" ytl="5" xbr="23" ybr="25" rotation="90"/></image></annotations>'
    },
    'cvat polygon': {
        'x.xml': '<annotations><image name="a.jpg">'
        '<polygon label="dog" points="10,12;30,15;20,18"/></image></annotations>'
    },
    'label studio': {'x.json': json.dumps([build_task('a.jpg', [('label', RECTANGLE)])])},
    'label studio minimal': {'x.json': json.dumps([dict(image='a.jpg', label=[RECTANGLE])])},
    'csv': {
        'x.csv': 'filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,dog,10,12,30,18'
    },
    'open images': {'x.csv': 'ImageID,LabelName,XMin,XMax,YMin,YMax\na,dog,.25,.75,.4,.6'},
    'jsonl': {
        'x.jsonl': '{"file_name": "a.jpg", "objects": {"bbox": [[10,12,20,6]], "label": ["dog"]}}'
    },
}


@pytest.mark.parametrize('layout', BOX_FILES)
def test_every_format_gives_the_same_box(layout, write_files, tmp_path):
    write_files('images/a.jpg', BOX_FILES[layout])
    dataset = TagDataset(str(tmp_path), test_mode=True, boxes=str(tmp_path))
    [item] = dataset.items()
    for [instance] in (item['instances'], item['trusted_instances']):
        assert instance['bbox'] == pytest.approx(BBOX)
        assert dataset.metainfo['classes'][instance['bbox_label']] == 'dog'


@pytest.mark.parametrize(
    ('pattern', 'config'),
    [
        ('{kind}/{split}', 'path: ../elsewhere\ntrain: images/train\nval: images/val\n'),
        ('{split}/{kind}', 'train: ../train/images\nval: ../val/images\n'),
        ('{split}/{kind}', 'train: [/content/x/train/images]\nval: D:\\x\\val\\images\n'),
        ('{kind}/{split}', 'train: train.txt\nval: val.txt\n'),
    ],
)
def test_yolo_splits(pattern, config, write_files, read_tag_texts):
    def get_path(kind, split, name):
        return f'{pattern.format(kind=kind, split=split)}/{name}'

    a, b, val_a = (
        get_path('images', *p) for p in (('train', 'a.jpg'), ('train', 'b.jpg'), ('val', 'a.jpg'))
    )
    files = {
        'data.yaml': config + 'names: {0: no, 1: dog}',
        'train.txt': f'./{a}\n./{b}\n',
        'val.txt': f'./{val_a}\n',
        get_path('labels', 'train', 'a.txt'): ROW,
        get_path('labels', 'val', 'a.txt'): '0 .5 .5 .1 .1',
    }
    write_files([a, b, val_a], files)
    expected = {a: 'dog', b: ''}
    assert read_tag_texts() == read_tag_texts('data.yaml') == expected
    assert read_tag_texts(a.removesuffix('/a.jpg')) == expected
    assert read_tag_texts(split='valid') == {val_a: 'no'}


@pytest.mark.parametrize(
    ('row', 'message'),
    [('2 .5 .5 .1 .1', 'class id 2'), ('0 20 15 8 8', 'ratios'), ('0 .5 .5', '4 coordinates')],
)
def test_an_invalid_yolo_row_is_named(row, message, write_files, read_tag_texts):
    write_files('images/a.jpg', {'labels/a.txt': ROW + row, 'data.yaml': NAMES})
    with pytest.raises(InputError, match=f'a.txt: line 2: .*{message}'):
        read_tag_texts()


def test_cvat_tags_and_subsets(write_files, read_tag_texts):
    text = (
        '<annotations><image name="a.jpg" subset="Train"><tag label="cat"/><tag label="dog"/>'
        '</image><image name="a.jpg" subset="Test"/></annotations>'
    )
    write_files('images/Train/a.jpg images/Test/a.jpg', {'annotations.xml': text})
    assert read_tag_texts() == {'images/Train/a.jpg': 'cat+dog', 'images/Test/a.jpg': ''}
    assert read_tag_texts(split='train') == {'images/Train/a.jpg': 'cat+dog'}


def test_label_studio_uses_only_submitted_annotations_that_agree(write_files, read_tag_texts):
    cat, dog = ([('animal', dict(choices=[name]))] for name in ('cat', 'dog'))
    tasks = [
        build_task('my_cat.jpg', [*cat, ('quality', dict(choices=['sharp']))]),
        build_task('b.jpg', [('animal', dict(taxonomy=[['pet', 'dog']]))], dog),
        build_task('c.jpg', []),
        build_task('d.jpg'),
        build_task('e.jpg', cat, dog),
        build_task('f.jpg', []),
    ]
    tasks[-1]['annotations'][0]['was_cancelled'] = True
    write_files(['my cat.jpg', *(f'{n}.jpg' for n in 'bcdef')], {'x.json': json.dumps(tasks)})
    with pytest.raises(InputError, match=r'animal, quality.*--tag-column'):
        read_tag_texts()
    assert read_tag_texts(tag_column='animal') == {'my cat.jpg': 'cat', 'b.jpg': 'dog', 'c.jpg': ''}


def test_every_invalid_xml_file_is_reported(write_files, read_tag_texts):
    files = {'a.xml': '<annotation>', 'b.xml': '<annotation><object/></annotation>', 'c.xml': ''}
    write_files('a.png b.png c.png', files)
    with pytest.raises(InputError, match=r'(?s)a\.xml.*b\.xml: object 1 has no <name>.*c\.xml'):
        read_tag_texts()


@pytest.mark.parametrize('name', [None, ' '])
def test_a_category_without_a_name_is_refused(name, write_files, tmp_path):
    write_files(files={'a.json': json.dumps(dict(images=[], categories=[dict(id=4, name=name)]))})
    with pytest.raises(InputError, match=r'a\.json.*category 4 has no name'):
        read_tags(tmp_path / 'a.json')


def test_format_1_exports_are_read(write_files, read_tag_texts, tmp_path):
    document = dict(
        info=dict(description='Model-labelled by wsod_plugin', image_root=str(tmp_path / 'photos')),
        images=[dict(id=1, file_name='cat/1.jpg'), dict(id=2, file_name='dog/1.jpg')],
        categories=[dict(id=1, name='cat'), dict(id=2, name='dog')],
        annotations=[dict(image_id=id, category_id=id, bbox=[1, 1, 9, 9]) for id in (1, 2)],
    )
    files = {
        'out/detections.json': json.dumps(document),
        'out/yolo/data.yaml': f'train: images\nval: images\n{NAMES}',
    }
    for label, name in enumerate(('cat', 'dog')):
        files[f'out/voc/{name}/1.xml'] = (
            f'<annotation><object><name>{name}</name></object></annotation>'
        )
        files[f'out/yolo/labels/{name}/1.txt'] = f'{label} .5 .5 .2 .2\n'
        link = tmp_path / f'out/yolo/images/{name}/1.jpg'
        link.parent.mkdir(parents=True)
        link.symlink_to(tmp_path / f'photos/{name}/1.jpg')
    write_files('photos/cat/1.jpg photos/dog/1.jpg', files)
    expected = {'photos/cat/1.jpg': 'cat', 'photos/dog/1.jpg': 'dog'}
    assert read_tag_texts('out/detections.json') == read_tag_texts('out/voc') == expected
    assert list(read_tag_texts('out/yolo').values()) == ['cat', 'dog']
