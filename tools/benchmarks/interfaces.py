"""Detection through each interface, one factor at a time, against decoding and the backbone."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import timm
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import MODELS
from passes import build_runner_config
from timing import DEVICE, ROOT, BenchmarkContext, BenchmarkResult, measure_seconds, run_python

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.apis.loading import find_checkpoint, read_config
from wsod_plugin.apis.training_config import set_num_classes
from wsod_plugin.utils.cache_directory import clear_cache
from wsod_plugin.utils.checkpoints import load_checkpoint
from wsod_plugin.utils.hardware import uses_bfloat16

CONFIG = 'map_refine_dinov2s_voc'
LOWER_BOUND = 'decoding and the bare backbone'


@functools.cache
def _create_backbone(dtype: torch.dtype) -> torch.nn.Module:
    name = read_config(CONFIG).model.backbone.model_name
    return timm.create_model(name, dynamic_img_size=True).eval().to(DEVICE, dtype)


@torch.no_grad()
def _run_bare_backbone(paths: list[Path], dtype: torch.dtype) -> None:
    for path in paths:
        image = cv2.imread(str(path))
        size = [max(1, round(side * 36 / max(image.shape))) * 14 for side in image.shape[1::-1]]
        pixels = torch.from_numpy(cv2.resize(image, size)).permute(2, 0, 1)[None]
        _create_backbone(dtype).forward_features(pixels.to(DEVICE, dtype) / 255)


def time_lower_bound(paths: list[Path], dtype: torch.dtype | None = None) -> float:
    """Seconds an image, by default in the faster type, timed on twenty of them at most."""
    fast = DEVICE.type == 'cuda' or uses_bfloat16('auto', DEVICE)
    dtype = dtype or (torch.bfloat16 if fast else torch.float32)
    sample = paths[:: max(1, len(paths) // 20)]
    _run_bare_backbone(sample[:1], dtype)
    return measure_seconds(_run_bare_backbone, sample, dtype) / len(sample)


def copy_photos(context: BenchmarkContext, count: int, long_side: int = 0) -> list[Path]:
    (directory := context.temp_directory / f'photos_{count}_{long_side}').mkdir(exist_ok=True)
    for number, item in enumerate(context.photos[:count]):
        if long_side:
            image = cv2.imread(item['img_path'])
            scale = long_side / max(image.shape)
            cv2.imwrite(
                str(directory / f'{number}.jpg'), cv2.resize(image, None, fx=scale, fy=scale)
            )
        else:
            shutil.copy(item['img_path'], directory)
    return sorted(directory.glob('*.jpg'))


def write_tags(context: BenchmarkContext, count: int) -> Path:
    """Write a table of tags beside the copies of ``count`` photos."""
    classes, lines = context.dataset.metainfo['classes'], ['image,tags']
    for item in context.photos[:count]:
        lines.append(f'{Path(item["img_path"]).name},{";".join(classes[k] for k in item["tags"])}')
    (path := copy_photos(context, count)[0].with_name('tags.csv')).write_text('\n'.join(lines))
    return path


def _compare_with_lower_bound(
    name: str, elapsed: float, paths: list[Path], note: str = ''
) -> BenchmarkResult:
    return BenchmarkResult(
        f'{name}, per image', elapsed / len(paths), LOWER_BOUND, time_lower_bound(paths), note
    )


def _build_inferencer_variant(context: BenchmarkContext, classes: int = 20) -> WSODInferencer:
    """Return the shipped model with its classes repeated."""
    checkpoint = load_checkpoint(find_checkpoint('voc'))
    inference_cfg, meta = checkpoint['meta']['inference_cfg'], checkpoint['meta']['dataset_meta']
    set_num_classes(inference_cfg['model'], classes)
    meta['classes'] = [str(number) for number in range(classes)]
    shapes = MODELS.build(inference_cfg['model']).state_dict()
    for key, weight in checkpoint['state_dict'].items():
        if weight.shape != shapes[key].shape:
            checkpoint['state_dict'][key] = weight[torch.arange(len(shapes[key])) % len(weight)]
    torch.save(checkpoint, context.temp_directory / 'variant.pth')
    return WSODInferencer(context.temp_directory / 'variant.pth')


def _benchmark_inferencer(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    few = context.scale_count(40)
    cases = {
        '1 image': (1, 0, {}),
        f'{few} images': (few, 0, {}),
        'thumbnails': (few, 128, {}),
        '12 megapixels': (few, 4000, {}),
        '1 class': (few, 0, {'classes': 1}),
        '1,000 classes': (few, 0, {'classes': 1000}),
    }
    for name, (count, long_side, changes) in cases.items():
        paths, inferencer = (
            copy_photos(context, count, long_side),
            _build_inferencer_variant(context, **changes),
        )
        inferencer(paths[0])
        yield _compare_with_lower_bound(
            f'`WSODInferencer`, {name}', measure_seconds(inferencer, paths), paths
        )


def _benchmark_import(_context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    our_seconds, baseline_seconds = (
        min(run_python('-c', f'import {modules}').seconds for _ in range(3))
        for modules in ('wsod_plugin', _MMDET_ALONE)
    )
    yield BenchmarkResult(
        '`import wsod_plugin`', our_seconds, '`import mmdet.models`', baseline_seconds
    )


# Without compiled ops, mmdet needs our stand-in for them, but nothing else of the package.
_MMDET_ALONE = (
    f'runpy; runpy.run_path({str(ROOT / "wsod_plugin/compat.py")!r}); import mmdet.models'
)


def _benchmark_tools(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    count = context.scale_count(100)
    config, file = build_runner_config(context, CONFIG, count), context.temp_directory / 'config.py'
    config.dump(file)
    paths = [Path(item['img_path']) for item in context.photos[-count:]]
    start_up = run_python('-c', 'import wsod_plugin').seconds
    clear_cache()
    elapsed = run_python(ROOT / 'tools/train.py', file).seconds - start_up
    yield _compare_with_lower_bound('`tools/train.py`, cold cache', elapsed, paths, 'imports aside')
    checkpoint = find_checkpoint(config.work_dir)
    clear_cache()
    for cache in ('cold', 'warm'):
        elapsed = run_python(ROOT / 'tools/test.py', file, checkpoint).seconds - start_up
        yield _compare_with_lower_bound(
            f'`tools/test.py`, {cache} cache', elapsed, paths, 'imports aside'
        )
    model, paths = init_detector(config, str(checkpoint), device=str(DEVICE)), paths[-20:]
    images = [cv2.imread(str(path)) for path in paths]
    yield _compare_with_lower_bound(
        '`inference_detector`', measure_seconds(inference_detector, model, images), paths
    )


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    for group in (_benchmark_inferencer, _benchmark_import, _benchmark_tools):
        yield from group(context)
