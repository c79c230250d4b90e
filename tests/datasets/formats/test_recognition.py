import json
import shutil
import sys

import pytest

from wsod_plugin.datasets.formats import read_tags
from wsod_plugin.datasets.formats.image_index import ImageIndex
from wsod_plugin.errors import InputError

PETS = {'cat/1.jpg': 'cat', 'cat/2.jpg': 'cat', 'dog/3.jpg': 'dog', 'dog/4.jpg': 'dog'}
CAT_XML = '<annotation><object><name>cat</name></object></annotation>'


def test_class_directories(write_files, read_tag_texts, tmp_path):
    ignored_files = dict.fromkeys(['.DS_Store', 'cat/._1.png', 'dog/Thumbs.db'], 'data')
    write_files(
        'cat/1.png dog/1.png dog/more/犬.WEBP No_Finding/2.bmp unsorted/3.gif', ignored_files
    )
    shutil.copy(tmp_path / 'dog/more/犬.WEBP', tmp_path / 'cat')
    assert read_tag_texts() == {
        'cat/1.png': 'cat',
        'cat/犬.WEBP': 'cat+dog',
        'dog/1.png': 'dog',
        'dog/more/犬.WEBP': 'cat+dog',
        'No_Finding/2.bmp': '',
    }


@pytest.mark.parametrize(
    'files',
    [
        {'cat/1.xml': CAT_XML},
        {'cat/1.xml': CAT_XML, 'cat/2.xml': CAT_XML},
        {'dog/3.xml': CAT_XML},
        {'cat/1.txt': '0 .5 .5 .1 .1'},
        {'cat/1.jpg.xml': '<x:xmpmeta xmlns:x="x"/>', 'info.json': '[1]', 'env.yml': 'name: x'},
        {'README.txt': '1.jpg is blurred\nand so\nis another\none of them'},
        {'sizes.csv': 'file,width,height,license\n1.jpg,4,3,cc\n2.jpg,4,3,cc\n3.jpg,4,3,cc'},
    ],
)
def test_unrelated_files_do_not_replace_class_directories(files, write_files, read_tag_texts):
    write_files(list(PETS), files)
    assert read_tag_texts() == PETS


@pytest.mark.parametrize(
    ('names', 'split', 'expected'),
    [
        ('x/y/cat/1.jpg x/y/dog/2.jpg', None, ['cat', 'dog']),
        ('cat/images/1.jpg dog/images/2.jpg', None, ['cat', 'dog']),
        ('car/1.jpg train/2.jpg', None, ['car', 'train']),
        ('cat/2021/1.jpg dog/2021/2.jpg', None, ['cat', 'dog']),
        ('TRAINING/cat/1.jpg TRAINING/dog/2.jpg Test/eel/3.jpg', 'train', ['cat', 'dog']),
        ('x/seg_val/cat/1.jpg x/seg_trainval/dog/2.jpg', 'val', ['cat']),
        ('cat/test/1.jpg cat/train/2.jpg dog/train/3.jpg', 'train', ['cat', 'dog']),
        ('north/cat/1.jpg south/cat/2.jpg south/dog/3.jpg', 'south', ['cat', 'dog']),
    ],
)
def test_the_class_level_is_found(names, split, expected, write_files, read_tag_texts):
    write_files(names)
    assert list(read_tag_texts(split=split).values()) == expected


@pytest.mark.parametrize(
    ('names', 'files', 'message'),
    [
        ('train_set/cat/1.jpg holdout/dog/2.jpg', {}, '--split'),
        ('north/cat/1.jpg south/cat/2.jpg', {}, '--split.*--format directories'),
        ('images/1.jpg images/2.jpg', {}, "'images' is not a class"),
        ('1.jpg 2.jpg', {'1.json': '{}', '2.json': '{}'}, '1.json may hold tags'),
        ('1.jpg', {'tags.csv': 'id,tags\nx,cat\ny,dog'}, 'tags.csv: no column names images'),
        ('cat/1.jpg dog/2.jpg', {'tags.json': '{"images": ['}, 'tags.json: cannot be read'),
        ('p/0/1.jpg q/0/2.jpg', {}, '--split'),
        ('1.jpg', {'train.json': '{', 'val.csv': 'file,tags\n1.jpg,cat'}, 'train.json: cannot'),
        (
            '1.jpg',
            {'train.csv': 'file,pet\n1.jpg,cat', 's.csv': 'file,label\n1.jpg,0'},
            'train.csv',
        ),
        ('1.jpg', {'ids.txt': 'x.jpg 0\ny.jpg 1'}, "no image 'x.jpg'"),
        ('a.jpg', {'a.txt': '0 .5 .5 .1 .1', 'data.yaml': 'names:\n\t0: cat'}, 'read as YAML'),
        ('cat/1.jpg 2.jpg', {}, '2.jpg is in no class directory'),
        ('cat/1.jpg dog/2.jpg', {'t.csv': 'file,mood\n1,calm\n2,glad'}, '--format.*t.csv'),
        ('cat/1.jpg dog/2.jpg', {'t.csv': 'file,tags\n1.jpg,dog\n2.jpg,cat'}, '--format.*t.csv'),
        ('1.jpg', {'1.xml': CAT_XML, 't.csv': 'file,tags\n1.jpg,cat'}, '--format.*table: .*voc: '),
        ('1.jpg', dict.fromkeys(['train.csv', 'test.csv'], 'file,tags\n1.jpg,cat'), '--split'),
    ],
)
def test_an_ambiguous_directory_is_refused(names, files, message, write_files, read_tag_texts):
    write_files(names, files)
    with pytest.raises(InputError, match=f'(?s){message}'):
        read_tag_texts()


def test_format_settles_a_conflict(write_files, read_tag_texts):
    write_files('cat/a.jpg dog/b.jpg', {'t.csv': 'file,mood\na,calm\nb,glad'})
    assert list(read_tag_texts(format='table').values()) == ['calm', 'glad']
    assert list(read_tag_texts(format='directories').values()) == ['cat', 'dog']
    with pytest.raises(InputError, match="not in the format 'coco'"):
        read_tag_texts(format='coco')


def test_a_split_selects_a_file_and_the_directory_of_its_images(write_files, read_tag_texts):
    files = {f'{split}Labels.csv': f'id,tags\n1.jpg,{split} tag' for split in ('train', 'test')}
    write_files('train/1.jpg test/1.jpg', files)
    assert read_tag_texts(split='test') == {'test/1.jpg': 'test tag'}


def test_a_split_selects_images_of_a_shared_table(write_files, read_tag_texts):
    write_files('train/a.jpg val/b.jpg', {'labels.csv': 'file,tags\na,cat\nb,dog'})
    assert read_tag_texts(split='val') == {'val/b.jpg': 'dog'}


def test_a_split_does_not_match_a_combined_split(write_files, read_tag_texts):
    write_files('train/cat/a.jpg val/dog/b.jpg', {'train_val.csv': 'file,tags\na,cat\nb,dog'})
    assert read_tag_texts(split='val') == {'val/dog/b.jpg': 'dog'}


def test_files_left_out_are_listed(write_files, tmp_path):
    write_files('a.jpg b.jpg', {'t.csv': 'file,tags,age\na.jpg,cat,3', 'c.CR2': ''})
    notes = '\n'.join(read_tags(tmp_path).notes)
    assert all(text in notes for text in ('(1): b.jpg', '(1): c.CR2', '(1): age'))


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('C:\\Users\\x\\Cat\\1.JPG', ['cat/1.jpg']),
        ('https://host.example/x/2.jpg?size=9', ['dog/2.jpg']),
        ('1', ['cat/1.jpg', 'dog/1.jpg']),
        ('cat/2.jpg', []),
        ('eel/2.jpg', []),
    ],
)
def test_image_names_are_resolved(name, expected, write_files, tmp_path):
    write_files('cat/1.jpg dog/1.jpg dog/2.jpg')
    index = ImageIndex(tmp_path)
    assert list(map(index.get_name, index.match(name))) == expected


def test_repeated_file_names_resolve_in_linear_time(tmp_path):
    def count_calls(image_count):
        index = ImageIndex(tmp_path, paths=[tmp_path / f'd{i}/1.jpg' for i in range(image_count)])
        events, previous_profiler = [], sys.getprofile()
        sys.setprofile(lambda *_: events.append(1))
        try:
            for number in range(image_count):
                index.find(f'd{number}\\1.jpg')
        finally:
            sys.setprofile(previous_profiler)
        return len(events)

    assert count_calls(200) < 5 * count_calls(50)


def test_coco_errors_are_reported_together(write_files, read_tag_texts):
    document = dict(
        images=[dict(id=1, file_name='gone.jpg')],
        categories=[dict(id=1, name='cat')],
        annotations=[dict(image_id=1, category_id=9)],
    )
    write_files('a.jpg', {'a.json': json.dumps(document)})
    with pytest.raises(InputError, match=r"(?s)no image 'gone.jpg'.*unknown category_id 9"):
        read_tag_texts('a.json')
