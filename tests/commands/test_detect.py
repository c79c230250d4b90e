import json
import shutil
from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import write_images
from PIL import Image
from scenes import CLASSES, scene

from wsod_plugin.apis import WSODInferencer, video
from wsod_plugin.structures.results import ImageResult
from wsod_plugin.utils.images import read_image


def write_video(path, frames, fps=10):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*'MJPG'), fps, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(frame)
    writer.release()


def read_video(path):
    capture = cv2.VideoCapture(str(path))
    frames = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames, capture.get(cv2.CAP_PROP_FPS)


def test_moved_run_detects_without_its_cache(
    label_job, run_wsod, read_annotations, tmp_path, monkeypatch
):
    run = shutil.copytree(label_job[0] / 'run', tmp_path / 'moved')
    pointer = run / 'last_checkpoint'
    pointer.write_text(pointer.read_text().replace(str(label_job[0]), '/missing'))
    monkeypatch.setenv('WSOD_CACHE', str(tmp_path / 'cache'))
    write_images(photos := tmp_path / 'photos', 'tiny.png', size=(16, 16))
    write_images(photos, 'sub/strip.png', size=(4000, 50))
    (photos / 'broken.jpg').write_text('no image')
    image, exif = Image.fromarray(scene(30, 96, 128)[0][..., ::-1]), Image.Exif()
    image.save(photos / 'a.png')
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(photos / 'b.png', exif=exif)
    for _ in range(2):  # The second job must not read the first one's images.
        assert 'broken.jpg' in run_wsod('detect', run, photos, '--out', photos / 'out')
    annotations = read_annotations(photos / 'out')
    assert list(annotations) == ['a.png', 'b.png', 'sub/strip.png', 'tiny.png']
    assert all({a['category_id'] for a in image} == {1, 2, 3} for image in annotations.values())
    assert [a['bbox'] for a in annotations['a.png']] == [a['bbox'] for a in annotations['b.png']]


def test_voc_and_yolo_use_the_class_thresholds_unless_score_thr_is_given(
    label_job, voc, run_wsod, read_annotations, tmp_path, monkeypatch
):
    def count_exported_labels():
        yolo_lines = [
            line for p in tmp_path.glob('yolo/**/0*.txt') for line in p.read_text().splitlines()
        ]
        xml = ''.join(path.read_text() for path in tmp_path.glob('voc/**/*.xml'))
        counts = Counter(int(line.split()[0]) for line in yolo_lines)
        assert counts == Counter({k: xml.count(f'>{name}<') for k, name in enumerate(CLASSES)})
        return counts

    thresholds = [1.1, 0.2, 0.0]
    inferencer = WSODInferencer(label_job[0])
    inferencer.score_thresholds = thresholds
    monkeypatch.setattr('wsod_plugin.apis.detection.WSODInferencer', lambda *_, **__: inferencer)
    command = ('detect', label_job[0], voc / 'VOC2007/JPEGImages', '--out', tmp_path)
    run_wsod(*command)
    images = read_annotations(tmp_path).values()
    rows = [(a['category_id'] - 1, a['score']) for image in images for a in image]
    assert count_exported_labels() == Counter(k for k, score in rows if score >= thresholds[k])
    assert '"thresholds":[1.1,0.2,0.0]' in (tmp_path / 'report.html').read_text('utf-8')
    with pytest.raises(SystemExit, match='--overwrite'):
        run_wsod(*command, '--score-thr', 0.1)
    run_wsod(*command, '--score-thr', 0.1, '--overwrite')
    assert count_exported_labels() == Counter(label for label, score in rows if score >= 0.1)
    assert min(a['score'] for image in read_annotations(tmp_path).values() for a in image) >= 0.1


def test_video_gives_the_boxes_of_each_frame_and_an_annotated_copy(label_job, run_wsod, tmp_path):
    (videos := tmp_path / 'videos').mkdir()
    write_video(videos / 'clip.avi', [scene(index, 96, 128)[0] for index in range(7)])
    (videos / 'broken.mp4').write_text('no video')
    flags = ['--out', tmp_path / 'out', '--score-thr', 0.1]
    assert 'broken.mp4' in run_wsod('detect', label_job[0], videos, *flags)
    lines = (tmp_path / 'out/videos/clip.avi.jsonl').read_text().splitlines()
    frames, inferencer = read_video(videos / 'clip.avi')[0], WSODInferencer(label_job[0])
    annotated_frames, fps = read_video(tmp_path / 'out/videos/clip.avi.annotated.mp4')
    assert len(lines) == len(annotated_frames) == 7 and fps == 10
    for index, (line, frame, annotated) in enumerate(zip(lines, frames, annotated_frames)):
        record, expected = json.loads(line), inferencer.detect(frame, 0.1)
        assert (record['frame'], record['time']) == (index, index / 10)
        assert record['classes'] == [CLASSES[label] for label in expected.labels] != []
        assert np.allclose(record['bboxes'], expected.bboxes, atol=0.02)
        assert (cv2.absdiff(frame, annotated).max(2) > 80).sum() > 100
    with pytest.raises(SystemExit, match=r'broken\.mp4'):
        run_wsod('detect', label_job[0], videos / 'broken.mp4', '--out', tmp_path / 'other')


def test_video_is_streamed_and_truncation_is_reported(tmp_path, monkeypatch):
    path, counts = tmp_path / 'clip.avi', Counter()
    write_video(path, [scene(0, 96, 128)[0]] * 100)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    read_frames = video._read_frames

    def count_frames(capture):
        for frame in read_frames(capture):
            counts['decoded'] += 1
            yield frame

    def detect_nothing(image, score_thr):
        assert counts['decoded'] - counts['detected'] <= 2
        counts['detected'] += 1
        return ImageResult(None, 96, 128, np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))

    monkeypatch.setattr(video, '_read_frames', count_frames)
    monkeypatch.setattr(video, 'get_num_usable_cores', lambda: 1)
    inferencer = SimpleNamespace(detect=detect_nothing, classes=['cat'])
    [warning] = video.detect_in_video(inferencer, path, tmp_path / 'out', 0, [0.5])
    assert f'Only {counts["detected"]} of the 100 frames' in warning and counts['detected'] > 30


def test_paths_directories_and_arrays_agree(label_job, voc):
    directory, inferencer = voc / 'VOC2007/JPEGImages', WSODInferencer(label_job[0])
    path = directory / '000000.jpg'
    predictions = inferencer([read_image(path), path, directory])['predictions']
    assert len(predictions) == 33 and inferencer.classes == list(CLASSES)
    assert predictions[0]['bboxes'] == predictions[1]['bboxes'] == predictions[2]['bboxes']


def test_fast_detection_is_a_different_job_with_similar_scores(
    label_job, run_wsod, read_annotations, tmp_path
):
    cv2.imwrite(str(image_path := tmp_path / 'scene.png'), scene(1, 96, 128)[0])
    arguments, scores = ('detect', label_job[0], image_path, '--out', tmp_path / 'out'), []
    for flags in ([], ['--fast', '--overwrite']):
        run_wsod(*arguments, *flags)
        scores.append(read_annotations(tmp_path / 'out')['scene.png'][0]['score'])
    assert scores[1] == pytest.approx(scores[0], abs=0.2)
    assert (
        WSODInferencer(label_job[0], fast=True).detector.get_frozen_backbone().network.token_ratios
    )
    with pytest.raises(SystemExit, match='--overwrite'):
        run_wsod(*arguments)
