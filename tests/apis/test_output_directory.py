"""The transaction on an output directory, with jobs that write a few text files."""

import json
import shutil
import tracemalloc
import zipfile

import pytest
from helpers import write_images
from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.apis.manifest import Manifest, read_manifest
from wsod_plugin.apis.output_directory import LOCK_NAME, STAGING_NAME, open_output_directory
from wsod_plugin.errors import InputError
from wsod_plugin.utils.files import write_file

FIRST = {'detections.json': '1', 'voc/a.xml': '1', 'yolo/labels/a.txt': '1', 'report/0.js': '1'}
SECOND = {'detections.json': '2', 'voc/a.xml': '2', 'yolo/labels/b.txt': '2'}


def run_job(path, files, job='first', data='photos', command='label', error=None, **options):
    with open_output_directory(path, Manifest(command, job, data), **options) as output:
        for name, content in files.items():
            write_file(output.staging_path / name, content)
        if error:
            raise error
    return output


def read_tree(directory, excluded=('wsod.json', LOCK_NAME)):
    paths = (path for path in directory.rglob('*') if path.is_file() and path.name not in excluded)
    return {path.relative_to(directory).as_posix(): path.read_text('latin-1') for path in paths}


def test_overwrite_replaces_recorded_files_and_keeps_all_others(tmp_path):
    run_job(tmp_path, FIRST)
    user_files = {'yolo/runs/detect/best.pt': 'w', 'notes.txt': 'n', 'corrections.json': 'c'}
    for name, content in user_files.items():
        write_file(tmp_path / name, content)
    with pytest.raises(InputError, match='--overwrite'):
        run_job(tmp_path, SECOND, 'second')
    assert read_tree(tmp_path) == {**FIRST, **user_files}
    run_job(tmp_path, SECOND, 'second', 'other photos', overwrite=True)
    assert read_tree(tmp_path) == {**SECOND, **user_files}
    assert not (tmp_path / 'report').exists() and not (tmp_path / STAGING_NAME).exists()


@pytest.mark.parametrize('name', FIRST)
@pytest.mark.parametrize(('files', 'job'), [(FIRST, 'first'), (SECOND, 'second')])
def test_edited_file_is_kept_and_reported(tmp_path, name, files, job):
    run_job(tmp_path, FIRST)
    (tmp_path / name).write_text('e')
    [warning] = run_job(tmp_path, files, job, overwrite=job != 'first').warnings
    assert name in warning
    run_job(tmp_path, files, job, overwrite=True)
    assert read_tree(tmp_path) == {**files, name: 'e'}


def test_edited_file_is_not_mixed_into_the_results_of_other_data(tmp_path):
    run_job(tmp_path, FIRST)
    (tmp_path / 'yolo/labels/a.txt').write_text('e')
    with pytest.raises(InputError, match=r'yolo/labels/a\.txt'):
        run_job(tmp_path, SECOND, 'second', 'other photos', overwrite=True)
    assert read_tree(tmp_path) == {**FIRST, 'yolo/labels/a.txt': 'e'}


def test_edit_during_the_job_is_kept(tmp_path):
    run_job(tmp_path, FIRST)
    with open_output_directory(tmp_path, Manifest('label', 'second'), True) as output:
        write_file(output.staging_path / 'voc/a.xml', '2')
        (tmp_path / 'voc/a.xml').write_text('e')
    assert read_tree(tmp_path) == {'voc/a.xml': 'e'}


@pytest.mark.parametrize('error', [InputError(), OSError(), KeyboardInterrupt()])
def test_failed_job_changes_nothing(tmp_path, error):
    run_job(tmp_path, FIRST)
    expected = read_tree(tmp_path, ())
    with pytest.raises(type(error)):
        run_job(tmp_path, SECOND, 'second', error=error, overwrite=True)
    assert read_tree(tmp_path, ()) == expected


@pytest.mark.parametrize('num_moves', range(len(SECOND)))
def test_next_job_completes_an_interrupted_commit(tmp_path, monkeypatch, num_moves):
    run_job(tmp_path, FIRST)
    move, sources = shutil.move, []

    def move_until_interrupted(source, target):
        if len(sources) == num_moves:
            raise KeyboardInterrupt
        sources.append(move(source, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, 'move', move_until_interrupted)
        run_job(tmp_path, SECOND, 'second', overwrite=True)
    assert run_job(tmp_path, SECOND, 'second').warnings == []
    assert read_tree(tmp_path) == SECOND


def test_interrupted_training_is_resumed_and_protected(tmp_path):
    staged_files = {'run/epoch_1.pth': 'w', 'run/.host-1-a.part': 'w', 'voc/partial.xml': ''}
    with pytest.raises(KeyboardInterrupt):
        run_job(tmp_path, staged_files, error=KeyboardInterrupt())
    with pytest.raises(InputError, match='interrupted job'):
        run_job(tmp_path, SECOND, 'second')
    run_job(tmp_path, FIRST)
    assert read_tree(tmp_path) == {**FIRST, 'run/epoch_1.pth': 'w'}


def test_corrected_job_needs_no_overwrite_after_a_failure(tmp_path):
    with pytest.raises(InputError):
        run_job(tmp_path, {'run/epoch_1.pth': 'w'}, error=InputError('diverged'))
    run_job(tmp_path, SECOND, 'second')
    assert read_tree(tmp_path) == SECOND


def test_truncated_checkpoint_is_replaced_but_a_different_one_is_not(tmp_path):
    with zipfile.ZipFile(tmp_path / 'archive', 'w') as archive:
        archive.writestr('data.pkl', 'weights')
    content, directory = (tmp_path / 'archive').read_bytes(), tmp_path / 'run'
    files = {'epoch_1.pth': content, 'last_checkpoint': 'epoch_1.pth'}
    run_job(directory, files, command='train')
    (directory / 'epoch_1.pth').write_bytes(content[:-30])
    (directory / 'last_checkpoint').write_text('')
    assert run_job(directory, files, command='train').warnings == []
    assert (directory / 'epoch_1.pth').read_bytes() == content
    (directory / 'epoch_1.pth').write_bytes(content.replace(b'weights', b'trained'))
    with pytest.raises(InputError, match=r'epoch_1\.pth'):
        run_job(directory, files, command='train', overwrite=True)


def test_concurrent_job_is_refused(tmp_path):
    with open_output_directory(tmp_path, Manifest('label', 'first')) as output:
        write_file(output.staging_path / 'detections.json', '1')
        with pytest.raises(InputError, match='locked'):
            run_job(tmp_path, SECOND, 'second', overwrite=True)
    assert read_tree(tmp_path) == {'detections.json': '1'}


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({'voc/mine.xml': 'x'}, 'not written by wsod'),
        ({'run/epoch_3.pth': 'x'}, 'not written by wsod'),
        ({**FIRST, 'wsod.json': '{"format": 1, "command": "label", "job": "first"}'}, 'format 1'),
        ({'wsod.json': '{"format": 3}'}, 'Upgrade'),
        ({'wsod.json': ''}, 'not a valid'),
        ({'wsod.json': '{"format": 2, "command": "label", "files": {"../a": ""}}'}, 'not a valid'),
        ({'wsod.json': '{"format": 2, "command": "train", "files": {"a": ""}}'}, 'wsod train'),
    ],
)
def test_foreign_directory_is_refused_unchanged(tmp_path, files, message):
    for name, content in files.items():
        write_file(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        run_job(tmp_path, SECOND, overwrite=True)
    assert read_tree(tmp_path, ()) == files


def test_directory_with_images_or_inputs_is_refused(tmp_path):
    write_images(tmp_path, 'photos/dog/1.jpg')
    with pytest.raises(InputError, match='holds images'):
        run_job(tmp_path / 'photos/dog', FIRST)
    run_job(tmp_path / 'out', FIRST)
    (tmp_path / 'link').symlink_to(tmp_path / 'out/voc')
    for data_path in (tmp_path / 'out/voc', tmp_path / 'link', tmp_path / 'photos/../out'):
        for key in ('data_paths', 'input_paths'):
            with pytest.raises(InputError, match='input'):
                run_job(tmp_path / 'out', SECOND, 'second', overwrite=True, **{key: [data_path]})
    assert read_tree(tmp_path / 'out') == FIRST


NAMES = st.sampled_from(['detections.json', 'voc/a.xml', 'voc/sub/b.xml', 'yolo/a.txt'])


@given(st.lists(st.tuples(st.sets(NAMES, min_size=1), st.sets(NAMES), st.booleans()), max_size=4))
def test_no_sequence_of_jobs_loses_an_edit(tmp_path_factory, steps):
    directory, edits = tmp_path_factory.mktemp('out'), {}
    for index, (names, edited_names, is_same_data) in enumerate(steps):
        files = dict.fromkeys(names, f'job {index}')
        try:
            run_job(
                directory, files, str(index), '' if is_same_data else str(index), overwrite=True
            )
        except InputError:
            assert edits and edits.items() <= read_tree(directory).items()
        else:
            assert read_tree(directory) == {**files, **edits}
            assert json.loads((directory / 'wsod.json').read_text())['files'].keys() >= names
        for name in edited_names:
            edits[name] = f'edit {index}'
            write_file(directory / name, edits[name])


@given(st.dictionaries(st.text('a "\n\\é\udce9}', min_size=1), st.text()), st.text())
def test_manifest_is_json_with_any_file_names(tmp_path_factory, files, text):
    path = tmp_path_factory.mktemp('out') / 'wsod.json'
    manifest = Manifest('label', 'job', 'data', {'cfg_options': {'key': text}}, files)
    manifest.write(path)
    assert json.loads(path.read_bytes()) == vars(manifest)
    assert read_manifest(path) == manifest


def test_commit_holds_less_memory_than_the_manifest_takes_on_disk(tmp_path):
    with open_output_directory(tmp_path, Manifest('label', 'first')) as output:
        (output.staging_path / 'voc').mkdir()
        for index in range(2000):
            (output.staging_path / f'voc/{index}.xml').write_text(str(index))
        tracemalloc.start()
    snapshot = tracemalloc.take_snapshot()
    tracemalloc.stop()
    traces = snapshot.filter_traces([tracemalloc.Filter(True, '*/wsod_plugin/*')]).traces
    assert sum(trace.size for trace in traces) < (tmp_path / 'wsod.json').stat().st_size
