"""`wsod label` on ten times the images, with networks so small that all else shows."""

from collections.abc import Iterator
from pathlib import Path

from scenes import CLASSES, scene
from timing import BenchmarkContext, BenchmarkResult, ProcessUsage, run_python

from wsod_plugin.apis.loading import read_config
from wsod_plugin.utils.cache_directory import clear_cache
from wsod_plugin.visualization.drawing import save_image

TINY_BACKBONE = {
    'model_name': 'vit_tiny_patch16_224',
    'pretrained': False,
    'patch_size': 8,
    'embed_dim': 32,
    'num_heads': 2,
    'depth': 1,
}


def _write_scenes(context: BenchmarkContext, count: int) -> Path:
    directory, lines = context.temp_directory / f'scenes_{count}', []
    for number in range(count):
        image, _, labels = scene(number, 48, 64)
        save_image(directory / f'{number}.jpg', image)
        lines.append(f'{number}.jpg,{";".join(CLASSES[label] for label in labels)}')
    (directory / 'tags.csv').write_text('\n'.join(lines))
    return directory / 'tags.csv'


def _run_label_command(context: BenchmarkContext, tag_file: Path) -> tuple[ProcessUsage, int]:
    """Return the command's usage, and the size of its output files other than images."""
    clear_cache()
    output_path = context.create_output_path()
    flags = '--config', context.temp_directory / 'tiny.py', '--out', output_path
    usage = run_python('-m', 'wsod_plugin', 'label', tag_file, *flags)
    paths = (path for path in output_path.rglob('*') if path.is_file() and path.suffix != '.jpg')
    return usage, sum(path.stat().st_size for path in paths)


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    config = read_config('map_refine_dinov2s_voc')
    config.model.backbone.update(TINY_BACKBONE)
    config.model.map_head.in_channels = 32
    config.model.roi_head.extractor.update(in_channels=32, cell_channels=4, out_channels=32)
    config.model.roi_head.refine_topk = 20
    for loader in (config.train_dataloader, config.test_dataloader):
        loader.dataset.pipeline[1].update(long_side=64, stride=8)
    config.train_cfg.max_epochs, config.custom_hooks[0].stages[1].begin = 2, 1  # An epoch a head.
    config.dump(context.temp_directory / 'tiny.py')
    count = context.scale_count(4000)
    small_file, large_file = _write_scenes(context, count), _write_scenes(context, 10 * count)
    # A shared machine's speed drifts, so the small job is timed before and after the large one.
    (small, small_size), (large, large_size), (repeated, _) = (
        _run_label_command(context, tag_file) for tag_file in (small_file, large_file, small_file)
    )
    # The kernel evicts pages of mapped files at will, so only anonymous memory shows the growth.
    memory_growth = (large.anonymous_bytes - small.anonymous_bytes) / (9 * count)
    output_growth = (large_size - small_size) / (9 * count)
    note = (
        f'Peak anonymous memory is {large.anonymous_bytes / 1e6:.0f} MB against '
        f'{small.anonymous_bytes / 1e6:.0f} MB. An image adds {memory_growth / 1e3:.1f} kB to it, '
        f'and {output_growth / 1e3:.1f} kB to the output files other than images'
    )
    name = f'`wsod label`, {10 * count:,} small images'
    baseline = (small.seconds + repeated.seconds) / 2
    yield BenchmarkResult(name, large.seconds, f'{count:,} images', baseline, note)
