"""Detection in video files, a few frames at a time."""

import itertools
import json
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..structures.results import ImageResult
from ..utils.parallel import get_num_usable_cores, limit_intra_op_threads
from ..visualization.drawing import draw_bboxes
from .inferencer import WSODInferencer

VIDEO_SUFFIXES = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv', '.mts')
_DEFAULT_FPS = 25.0
_FRAMES_PER_THREAD = 2
# Containers without a frame count give an estimate from their duration.
_MIN_DECODED_RATIO = 0.95


class VideoDecodeError(InputError):
    """No frame of a video can be decoded."""


def detect_in_video(
    inferencer: WSODInferencer,
    path: Path,
    output_stem: Path,
    score_thr: float,
    score_thresholds: Sequence[float],
) -> list[str]:
    """Write ``<output_stem>.jsonl`` and ``<output_stem>.annotated.mp4``. Return any warnings.

    Args:
        inferencer: The model.
        path: The video file.
        output_stem: The start of both output paths.
        score_thr: The lowest score of the boxes in the JSON Lines file, which has a line per frame.
        score_thresholds: For each class, the lowest score that is drawn.
    """
    with ExitStack() as stack:
        # An absolute path cannot be taken for a URL.
        capture = cv2.VideoCapture(os.path.abspath(path))
        stack.callback(capture.release)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        frames = _read_frames(capture)
        first_frame = next(frames, None)
        if first_frame is None:
            raise VideoDecodeError(f'{path} cannot be read as a video.')
        fps = capture.get(cv2.CAP_PROP_FPS)
        fps = fps if math.isfinite(fps) and fps > 0 else _DEFAULT_FPS
        num_stated_frames = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))

        output_stem.parent.mkdir(parents=True, exist_ok=True)
        video_path = os.path.abspath(f'{output_stem}.annotated.mp4')
        codec = cv2.VideoWriter.fourcc(*'mp4v')
        writer = cv2.VideoWriter(video_path, codec, fps, first_frame[1].shape[1::-1])
        stack.callback(writer.release)
        if not writer.isOpened():
            raise InputError(f'OpenCV cannot write the MPEG-4 video {video_path}.')
        lines = stack.enter_context(open(f'{output_stem}.jsonl', 'w', encoding='utf-8'))
        progress_bar = stack.enter_context(
            tqdm(None, path.name, num_stated_frames or None, unit='frame', delay=1, mininterval=1)
        )
        stack.enter_context(limit_intra_op_threads())
        num_threads = get_num_usable_cores()
        pool = stack.enter_context(ThreadPoolExecutor(num_threads))

        frames, num_frames = itertools.chain([first_frame], frames), 0
        while batch := list(itertools.islice(frames, num_threads * _FRAMES_PER_THREAD)):
            results = pool.map(lambda frame: inferencer.detect(frame[1], score_thr), batch)
            for (seconds, image), result in zip(batch, results, strict=True):
                lines.write(_format_frame(num_frames, seconds, result, inferencer.classes))
                writer.write(_draw_result(image, result, inferencer.classes, score_thresholds))
                num_frames += 1
            progress_bar.update(len(batch))
    if num_frames < _MIN_DECODED_RATIO * num_stated_frames:
        return [f'Only {num_frames} of the {num_stated_frames} frames of {path} can be decoded.']
    return []


def _read_frames(capture: cv2.VideoCapture) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each frame's timestamp in seconds, and its BGR pixels."""
    while (frame := capture.read())[0]:
        yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, frame[1]


def _format_frame(index: int, seconds: float, result: ImageResult, classes: Sequence[str]) -> str:
    labels = result.labels.tolist()
    record = {
        'frame': index,
        'time': round(seconds, 3),
        'bboxes': result.bboxes.astype(float).round(2).tolist(),
        'scores': result.scores.astype(float).round(6).tolist(),
        'labels': labels,
        'classes': [classes[label] for label in labels],
    }
    return json.dumps(record) + '\n'


def _draw_result(
    image: np.ndarray, result: ImageResult, classes: Sequence[str], thresholds: Sequence[float]
) -> np.ndarray:
    keep = result.scores >= np.array(thresholds)[result.labels]
    labels, scores = result.labels[keep].tolist(), result.scores[keep]
    captions = [f'{classes[k]} {score:.2f}' for k, score in zip(labels, scores, strict=True)]
    return draw_bboxes(image, result.bboxes[keep], labels, captions)
