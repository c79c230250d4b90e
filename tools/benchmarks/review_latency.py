"""Measure the latencies of `wsod review`: python tools/benchmarks/review_latency.py [--click]

It generates a directory of results, starts the real server, and operates the page in headless
Chromium. It needs Playwright (the dev extra) and `chromium` on PATH.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
HEIGHT, WIDTH = 375, 500
CLASS_COUNT = 20
PAUSE_SECONDS = 0.4  # Between edits.
BOXES_PER_IMAGE = 3
# Records the time from each input event until the next frame, and until the page displays "Saved".
_SAVE_TIMER = """() => {
  const status = document.getElementById('save-status');
  let startTime;
  Object.assign(window, {frameSeconds: [], saveSeconds: []});
  const getSeconds = start => (performance.now() - start) / 1000;
  for (const type of ['keydown', 'pointerup']) {
    addEventListener(type, ({timeStamp}) => {
      startTime = timeStamp;
      requestAnimationFrame(() => setTimeout(() => frameSeconds.push(getSeconds(timeStamp))));
    }, true);
  }
  new MutationObserver(() => {
    if (status.textContent === 'Saved') saveSeconds.push(getSeconds(startTime));
  }).observe(status, {childList: true});
}"""

Row = tuple[str, list[float]]


def write_directory(parent: Path, image_count: int, accepted_count: int) -> Path:
    """Write hard links to one generated JPEG, their results and their corrections."""
    root, directory = parent / 'images', parent / 'out'
    root.mkdir()
    directory.mkdir()
    generator = np.random.default_rng(0)
    noise = Image.fromarray(generator.integers(0, 256, (6, 8, 3), np.uint8))
    noise.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST).save(parent / 'image.jpg')
    images, annotations = [], []
    for image_id in range(1, image_count + 1):
        os.link(parent / 'image.jpg', root / f'{image_id}.jpg')
        images.append(dict(id=image_id, file_name=f'{image_id}.jpg', height=HEIGHT, width=WIDTH))
        for bbox in generator.uniform(20, 120, (BOXES_PER_IMAGE, 4)).round(2).tolist():
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=image_id,
                    category_id=1 + image_id % CLASS_COUNT,
                    bbox=bbox,
                    area=round(bbox[2] * bbox[3], 2),
                    iscrowd=0,
                    score=round(generator.random(), 4),
                )
            )
    categories = [dict(id=index, name=f'class {index}') for index in range(1, CLASS_COUNT + 1)]
    for name, count in (('detections', image_count), ('corrections', accepted_count)):
        content = dict(
            info=dict(image_root=str(root)),
            categories=categories,
            images=images[:count],
            annotations=annotations[: count * BOXES_PER_IMAGE],
        )
        (directory / f'{name}.json').write_text(json.dumps(content))
    (directory / 'wsod.json').write_text(json.dumps(dict(format=1, command='label', job='')))
    return directory


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_saves(page: Page, perform_edit: Callable[[int], object], count: int) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    page.evaluate('frameSeconds.length = saveSeconds.length = 0')
    for index in range(count):
        perform_edit(index)
        time.sleep(PAUSE_SECONDS)
        page.wait_for_function('count => saveSeconds.length > count', arg=index)
    return page.evaluate('saveSeconds')


def measure_page(page: Page, url: str, with_clicks: bool) -> Iterator[Row]:
    def open_page() -> None:
        page.goto(url)
        page.wait_for_selector('#boxes .box')

    def click_object(index: int) -> None:
        rect = page.locator('#picture').bounding_box()
        page.keyboard.press('n')  # In add mode, a click ignores the existing boxes.
        x, y = (index % 4 * 2 + 0.5) / 8, (index // 4 + 0.5) / 6
        page.mouse.click(rect['x'] + x * rect['width'], rect['y'] + y * rect['height'])

    def accept_image(_: int) -> None:
        page.wait_for_selector('#boxes .box')
        page.keyboard.press('Enter')

    if not with_clicks:  # Withhold the request that starts the segmenter.
        page.add_init_script(
            'const {fetch} = window; window.fetch = (url, options) =>'
            ' url === "api/prepare" ? new Promise(() => {}) : fetch(url, options)'
        )
    yield 'Open the page', [measure_seconds(open_page)]
    page.evaluate(_SAVE_TIMER)
    page.keyboard.press('s')
    keys = ('ArrowRight', 'ArrowLeft')
    yield (
        'Move a box, until saved',
        measure_saves(page, lambda i: page.keyboard.press(keys[i % 2]), 40),
    )
    yield 'Move a box, until rendered', page.evaluate('frameSeconds')
    if with_clicks:
        yield 'First click, while the segmenter loads', measure_saves(page, click_object, 1)
        yield 'Click, until saved', measure_saves(page, lambda i: click_object(i + 1), 10)
    yield 'Accept an image, until saved', measure_saves(page, accept_image, 20)
    yield 'Accept an image, until rendered', page.evaluate('frameSeconds')


def measure_file_write(path: Path) -> list[float]:
    """Time the lower bound of a save: one synchronous write of the same bytes."""
    content = path.read_bytes()

    def write_copy() -> None:
        with path.with_suffix('.copy').open('wb') as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    return [measure_seconds(write_copy) for _ in range(10)]


def measure_latencies(directory: Path, with_clicks: bool) -> Iterator[Row]:
    command = [sys.executable, '-m', 'wsod_plugin', 'review', str(directory)]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.findall(r'http://\S+', server.stdout.readline())[0]
            yield 'Start the server', [time.perf_counter() - start]
            with sync_playwright() as driver:
                browser = driver.chromium.launch(
                    executable_path=shutil.which('chromium'), args=['--disable-gpu']
                )
                page = browser.new_page()
                page.set_default_timeout(300_000)
                yield from measure_page(page, url, with_clicks)
        finally:
            server.terminate()
    yield 'Write and fsync a file of that size', measure_file_write(directory / 'corrections.json')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--image-count', type=int, default=10_000)
    parser.add_argument('--accepted-count', type=int, default=5_000)
    parser.add_argument('--click', action='store_true', help='load the segmenter and time clicks')
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        os.environ['WSOD_CACHE'] = os.path.join(parent, 'cache')
        directory = write_directory(Path(parent), arguments.image_count, arguments.accepted_count)
        print('| Action | Samples | Median | Maximum |\n' + '| --- ' * 4 + '|')
        for name, seconds in measure_latencies(directory, arguments.click):
            median, maximum = 1000 * np.median(seconds), 1000 * max(seconds)
            print(f'| {name} | {len(seconds)} | {median:,.0f} ms | {maximum:,.0f} ms |', flush=True)


if __name__ == '__main__':
    main()
