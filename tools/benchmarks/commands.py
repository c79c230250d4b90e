"""The commands that train nothing, and the ONNX model."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import onnxruntime
import torch
from interfaces import copy_photos, time_lower_bound, write_tags
from timing import BenchmarkContext, BenchmarkResult, measure_seconds, run_python

from wsod_plugin.apis import detect, evaluate, write_proposals
from wsod_plugin.utils.cache_directory import clear_cache

BARE_BACKBONE = 'decoding and the float32 backbone'
_NUM_STARTUP_IMAGES = 2


def _time_python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return measure_seconds(subprocess.check_output, command, repeats=3)


def _time_per_image(
    context: BenchmarkContext, count: int, job: Callable[[Path, Path], object]
) -> float:
    """Return the seconds that each further image adds to ``job(tag_file, output_path)``."""
    seconds = []
    # The first run is a warm-up.
    for num_images in (_NUM_STARTUP_IMAGES, _NUM_STARTUP_IMAGES, _NUM_STARTUP_IMAGES + count):
        tag_file = write_tags(context, num_images)
        clear_cache()
        seconds.append(measure_seconds(job, tag_file, context.create_output_path()))
    return (seconds[2] - seconds[1]) / count


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    baseline = _time_python('-c', 'import numpy')
    for name, arguments in {
        '`wsod --help`': ['--help'],
        '`wsod cache`': ['cache'],
        '`wsod inspect`, 100 images': ['inspect', write_tags(context, 100)],
    }.items():
        seconds = _time_python('-m', 'wsod_plugin', *arguments)
        yield BenchmarkResult(name, seconds, '`import numpy`', baseline)

    paths = copy_photos(context, count := context.scale_count(100))
    baselines = [time_lower_bound(paths, torch.float32)]

    def compare_with_backbone(name: str, seconds: float) -> BenchmarkResult:
        # A shared machine's speed drifts, so the baseline is timed before and after each row.
        baselines.append(time_lower_bound(paths, torch.float32))
        baseline = sum(baselines[-2:]) / 2
        return BenchmarkResult(f'{name}, per image', seconds, BARE_BACKBONE, baseline)

    for name, job in {
        '`wsod detect`': lambda tags, out: detect('voc', tags.parent, out),
        '`wsod detect --fast`': lambda tags, out: detect('voc', tags.parent, out, fast=True),
        '`wsod eval`': lambda tags, out: evaluate('voc', tags, out),
        '`wsod proposals`': lambda tags, out: write_proposals(tags.parent, out.with_suffix('.pkl')),
    }.items():
        yield compare_with_backbone(name, _time_per_image(context, count, job))

    model_path = context.temp_directory / 'voc.onnx'
    seconds = run_python('-m', 'wsod_plugin', 'export', 'voc', '--out', model_path).seconds
    imports = run_python('-c', 'import wsod_plugin.models').seconds
    yield BenchmarkResult('`wsod export`', seconds, 'its imports', imports)
    session = onnxruntime.InferenceSession(model_path)
    seconds = measure_seconds(
        lambda: [session.run(None, {'image': cv2.imread(str(p))[..., ::-1]}) for p in paths]
    )
    yield compare_with_backbone('The ONNX model', seconds / count)
