"""`wsod label` on an idle and on a busy machine, and `wsod train`. Start-up is included."""

import subprocess
import sys
from collections.abc import Iterator

from interfaces import copy_photos, time_lower_bound, write_tags
from timing import BenchmarkContext, BenchmarkResult, ProcessUsage, run_python

from wsod_plugin.utils.cache_directory import clear_cache


def run_benchmarks(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    tag_file = write_tags(context, count := context.scale_count(100))

    def run_command(name: str) -> ProcessUsage:
        output_path = context.create_output_path()
        return run_python('-m', 'wsod_plugin', name, tag_file, '--out', output_path)

    baseline = count * time_lower_bound(copy_photos(context, count))
    clear_cache()
    idle_seconds, num_bytes, _ = run_command('label')
    name, note = f'`wsod label`, {count} images', f'an empty cache; {num_bytes / 1e9:.1f} GB'
    yield BenchmarkResult(name, idle_seconds, 'decoding and the backbone', baseline, note)

    clear_cache()
    with subprocess.Popen([sys.executable, '-c', 'while True: pass']) as busy_process:
        try:
            seconds = run_command('label').seconds
        finally:
            busy_process.kill()
    yield BenchmarkResult('The same, beside a busy process', seconds, 'idle', idle_seconds)
    seconds = run_command('train').seconds
    yield BenchmarkResult('`wsod train`, a full cache', seconds, '`wsod label`', idle_seconds)
