import csv
import json
import tempfile
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.datasets.formats import read_tags
from wsod_plugin.datasets.formats.tables import sheets
from wsod_plugin.errors import InputError

EXPECTED = {'a.jpg': 'cat', 'pets/b 1.2.JPG': 'cat+dog', 'café.png': ''}
A, B, C = EXPECTED
TABLES = {
    'clean': f'file,tags\n{A},cat\n{B},"cat,dog"\n{C},\n',
    'excel': f'\ufeffsep=;\r\nfile;tags\r\n{A};cat\r\n{B};cat, dog\r\n{C};\r\n',
    'tabs': f'file\ttags\n{A}\tcat\n{B}\tcat;dog\n{C}\t\n',
    'title and gaps': f'My photos,\nMade,2024\nfile,tags\n{A},cat\n\n{B},cat|dog\n,\n{C},\n',
    'no header': f'{A},cat\n{B},cat,dog\n{C}\n',
    'other columns': f'No.,Labels,Taken by,Photo\n1,cat,x,{A}\n2,cat;dog,y,{B}\n3,,z,{C}\n',
    'case and spaces': f'file,tags\n {A} , cat\n{B},"Cat , dog "\n{C}, \n',
    'row per tag': f'file,label\n{A},cat\n{B},cat\n{B},dog\n{C},\n',
    'column per tag': f'file,tag1,tag2\n{A},cat,\n{B},dog,cat\n{C},,\n',
    'flags': f'file,cat,dog\n{A},1,0\n{B},1,1\n{C},0,0\nTotal,2,1\n',
    'flags and metadata': f'file,cat,dog,is_valid,site\n{A},1,0,1,u\n{B},1,1,0,u\n{C},0,0,0,v\n',
    'flag for no tag': f'file,cat,dog,No Finding\n{A},1,0,0\n{B},1,1,0\n{C},0,0,1\n',
    'counts': f'file,cat,dog\n{A},4,0\n{B},1,12\n{C},0,\n',
    'number formats': f'file;cat;dog\n{A};1.00;0,00\n{B};1.00E+00;1,00\n{C};0.00;0,00\n',
    'invisible characters': f'file,tags\n{A},cat\u200b\n{B},cat;\ufeffdog\n{C},\n',
    'booleans': f'file,cat,dog\n{A},TRUE,FALSE\n{B},TRUE,TRUE\n{C},FALSE,FALSE\n',
    'yes and no': f'cat,dog,file\nyes,no,{A}\nYes,yes,{B}\nno,,{C}\n',
    'inexact names': 'file,tags\na,cat\npets\\b 1.2,cat;dog\n' + unicodedata.normalize('NFD', C),
    'confidence': f'Image,Label,Confidence\na,cat,1\na,dog,0\n{B},cat,.9\n{B},dog,1\n{C},cat,0',
    'binary score': f'id,animal,score\na,cat,1\na,dog,0\n{B},cat;dog,1\n{C},cat,0\n',
    'full width and period': f'file,tags\n{A},ｃａｔ\n{B},cat;dog;cat.\n{C},\n{B},cat',
    'absence': f'img,class,absent\n{A},cat,no\n{A},dog,yes\n{B},cat;dog,no\n{C},cat,yes\n',
    'status': f'img,animal,status\n{A},cat,present\n{B},cat;dog,present\n{C},cat,absent\n',
    'qualified heading': f'Image,Animal Labels,Visit\n{A},cat,0\n{B},cat|dog,1\n{C},no_findings,0',
    'split flag': f'fname,animal,is_test\n{A},cat,True\n{B},cat;dog,False\n{C},empty,False\n',
    'names beside ids': f'file,class_id,class_name\n{A},0,cat\n{B},0,cat\n{B},1,dog\n{C},,\n',
    'python lists': f"file,tags\n{A},['cat']\n{B},\"['cat', 'dog']\"\n{C},[]\n",
    'headerless boxes': f'{A},1,2,9,9,cat\n{B},0,0,5,5,cat\n{B},3,3,8,8,dog\n{C},,,,,\n',
    'label studio': (
        'animal,annotation_id,annotator,created_at,id,image,lead_time\n'
        'cat,1,1,2024-01-01,1,/data/upload/3/0a1b2c3d-a.jpg,2.5\n'
        '"{""choices"":[""cat"",""dog""]}",2,1,2024-01-02,2,'
        '/data/local-files/?d=pets/b%201.2.JPG,1\n'
        ',3,1,2024-01-03,3,s3://bucket/caf%C3%A9.png,1\n'
        ',,,,4,/data/upload/3/not_annotated.jpg,\n'
    ),
}


@pytest.fixture
def read_table(write_files, read_tag_texts):
    def read(text, name='tags.csv', **options):
        write_files(list(EXPECTED), {name: text})
        return read_tag_texts(name, **options)

    return read


@pytest.mark.parametrize('layout', TABLES)
def test_every_layout_gives_the_same_tags(layout, read_table, read_tag_texts, tmp_path):
    assert read_table(TABLES[layout]) == EXPECTED
    assert read_tags(tmp_path / 'tags.csv').classes == ['cat', 'dog']
    assert read_tag_texts() == EXPECTED


@pytest.mark.parametrize(
    'make_record',
    [
        lambda name, tags: dict(file_name=name, labels=tags, text='a photo'),
        lambda name, tags: dict(file_name=name, objects=dict(category=tags)),
        lambda name, tags: dict(image=name, cat='cat' in tags, dog='dog' in tags),
        lambda name, tags: dict(image=name, annotations=[dict(label=tag) for tag in tags]),
    ],
)
def test_json_records(make_record, read_table):
    records = [make_record(n, tags.split('+') if tags else []) for n, tags in EXPECTED.items()]
    assert read_table('\n'.join(map(json.dumps, records)), 'metadata.jsonl') == EXPECTED
    assert read_table(json.dumps(records), 'records.json') == EXPECTED


@pytest.mark.parametrize(
    ('text', 'options', 'expected'),
    [
        (f'{A} 0\n{B}  1\n{C} 0\n', {}, ['0', '1', '0']),
        (f'file,class_0,class_1\n{A},1,0\n{B},0,1\n{C},0,0', {}, ['class_0', 'class_1', '']),
        (f'file,🐈,camera\n{A},1,0\n{B},0,2\n{C},0,0', {}, ['🐈', 'camera', '']),
        (f'file,car,train\n{A},1,0\n{B},0,1\n{C},0,0', {}, ['car', 'train', '']),
        (f'file,tags\n{A},cat\n{B},cat dog\n{C},dog', {}, ['cat', 'cat+dog', 'dog']),
        (f'file,tags\n{A},cat\n{B},cat/dog\n{C},dog', {}, ['cat', 'cat+dog', 'dog']),
        (f'file,tags\n{A},3 17\n{B},4\n{C},17 4', {}, ['17+3', '4', '17+4']),
        (f'file,label\n{A},dog\n{B},hot dog\n{C},cat', {}, ['dog', 'hot dog', 'cat']),
        (f'file,tags\n{A},u v\n{B},u\n{C},', dict(tag_separator='space'), ['u+v', 'u', '']),
        (f'file,tags\n{A},"u, v"\n{B},u\n{C},', dict(tag_separator=';'), ['u, v', 'u', '']),
        (f'file,p,q\n{A},u,v\n{B},u,w\n{C},,w', dict(tag_column='Q'), ['v', 'w', 'w']),
        (f'file,p,q,r\n{A},1,0,1\n{B},0,1,1\n{C},0,0,1', dict(tag_column='p,q'), ['p', 'q', '']),
        (f'{A},u,v\n{B},u,w\n{C},u,w', dict(tag_column='3'), ['v', 'w', 'w']),
        (f'p,q,tag\n{B},{A},u\n{C},{B},v\n{A},{C},w', dict(image_column='q'), ['u', 'v', 'w']),
    ],
)
def test_tags_are_split_as_meant(text, options, expected, read_table):
    assert read_table(text, **options) == dict(zip(EXPECTED, expected))


def test_class_ids_take_their_names_from_a_class_list(write_files, read_tag_texts):
    write_files('a.jpg b.jpg', {'list.txt': 'a.jpg 1\nb.jpg 0\n', 'classes.txt': 'cat\ndog\n'})
    assert read_tag_texts() == {'a.jpg': 'dog', 'b.jpg': 'cat'}


def test_a_split_column_selects_rows(read_table):
    text = f'file,tags,split\n{A},cat,train\n{B},dog,Validation\n{C},,trainval'
    assert read_table(text, split='val') == {B: 'dog'}


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (f'file,tags\n{A},cat\nx.jpg,cat\ny.jpg,dog', "line 3: no image 'x.*line 4: no image 'y"),
        ('id,cat,dog\ngone,1,0\na,1,0\ncafé,0,1', "line 2: no image 'gone'"),
        ('specimen,animal\ngone,eel\na,cat\ncafé,dog', "line 2: no image 'gone'"),
        (f'file,tags\nyard/a.jpg,dog\n{B},cat', "no image 'yard/a.jpg'"),
        ('gone,cat\na,cat\ncafé,dog', "line 1: no image 'gone'"),
        (f'file,cat\n{A},1\n{B},maybe\n{C},0', "line 3: 'maybe'"),
        (f'{A},1,0\n{B},0,1', 'first line with their class names'),
        (f'file,habitat,animal\n{A},home,cat', 'habitat, animal.*--tag-column'),
        (f'file,animal,indoor\n{A},cat,1\n{B},dog,0', 'animal, indoor.*--tag-column'),
        (f'file,species,category\n{A},cat,pet', 'species, category.*--tag-column'),
        (f'file,animal\n{A},0\n{B},2', 'class ids or counts.*--tag-column'),
        (f'{A},cat,ann\n{B},dog,bo', 'column 2, column 3.*--tag-column'),
        (f'file,label,ok\n{A},cat,1\n{A},dog,0', 'ok differs.*--tag-column label'),
        (f'file,tags\n{A},cat sofa\n{B},cat\n{C},dog sofa', '--tag-separator space'),
        (f'left,right,tags\n{A},{B},cat\n{B},{A},dog', 'left, right.*--image-column'),
        (f'file,tags,note\n{A},cat,"5 cm\n{B},dog,\n{C},dog,2"\n', 'line 2: a quote'),
        (f'file,tags\n{A},cat\nyard/a.jpg,dog', 'yard/a.jpg'),
        (f'file,label,confidence\n{A},cat,0\n{A},dog,n/a', "line 3: 'n/a'"),
        (f'file,weight\n{A},1.5\n{B},2.5', 'weight.*--tag-column'),
        (f'{A} 1,2,9,9,0\n{B} 3,3,8,8,1', '--tag-column'),
        (f'file,tags\n{A},cat sofa\n{B},dog cat', '--tag-separator space'),
        (f'file,author\n{A},ann', 'no column holds tags'),
        ('file,tags\nx.jpg,cat', '--images'),
        ('file,tags', 'empty'),
        ('', 'empty'),
    ],
)
def test_an_ambiguous_table_is_refused(text, message, read_table):
    with pytest.raises(InputError, match=f'(?s){message}'):
        read_table(text)


def test_xlsx_with_a_hidden_sheet_and_merged_cells(write_files, read_tag_texts, tmp_path):
    write_files([f'photos/{name}.jpg' for name in 'abcde'])
    book = openpyxl.Workbook()
    for row in (['Title'], [], ['file', 'tags'], ['a', 'cat'], ['b'], ['c'], ['d', 'dog']):
        book.active.append(row)
    book.active.merge_cells('A1:B1')
    book.active.merge_cells('B4:B5')
    old_sheet = book.create_sheet('old')
    for row in (['file', 'tags'], *([name, 'eel'] for name in 'abcde')):
        old_sheet.append(row)
    book.save(tmp_path / 'both.xlsx')
    old_sheet.sheet_state = 'hidden'
    book.save(tmp_path / 'tags.xlsx')
    tags = read_tag_texts('tags.xlsx', images=tmp_path / 'photos')
    assert list(tags.values()) == ['cat', 'cat', '', 'dog']
    with pytest.raises(InputError, match='--split: Sheet, old'):
        read_tag_texts('both.xlsx')
    assert list(read_tag_texts('both.xlsx', split='old').values()) == ['eel'] * 5


@given(
    st.lists(st.sets(st.sampled_from(['cat', 'hot dog', '猫', 'a"b'])), min_size=3, max_size=3),
    st.sampled_from(',;\t'),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_round_trip(tags, delimiter, quoting):
    with tempfile.TemporaryDirectory() as directory:
        names = ['a.jpg', 'b c.png', 'é.jpg']
        for name in names:
            Path(directory, name).touch()
        with Path(directory, 'tags.csv').open('w', encoding='utf-8', newline='') as file:
            writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
            writer.writerows([('file', 'tags'), *zip(names, map(', '.join, tags))])
        assert [image.tags for image in read_tags(directory).images] == list(map(sorted, tags))


@pytest.mark.parametrize('limit', ['MAX_TABLE_BYTES', 'MAX_TABLE_ROWS'])
def test_a_table_past_a_limit_is_refused(limit, read_table, monkeypatch):
    monkeypatch.setattr(sheets, limit, 2)
    with pytest.raises(InputError, match='limit'):
        read_table(TABLES['clean'])
