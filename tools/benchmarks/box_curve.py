#!/usr/bin/env python
"""The accuracy of `wsod label` by the number of corrected images, on data that has true boxes.

Each row repeats the job with the true boxes of some images. It scores the other images before and
after, and then all images, as they are exported.
"""

import argparse
import random
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from wsod_plugin.apis import label, load_results
from wsod_plugin.apis.inferencer import build_trusted_result
from wsod_plugin.datasets import TagDataset
from wsod_plugin.datasets.formats.detections import build_coco_document
from wsod_plugin.evaluation.scoring import score_bboxes
from wsod_plugin.review import compute_review_order
from wsod_plugin.structures.results import Results
from wsod_plugin.utils.json_stream import write_json


def compute_random_order(results: Results) -> list[int]:
    """Return the review order with random certainties, which still spreads over the classes."""
    generator = random.Random(0)
    images = [replace(image, certainty=generator.random()) for image in results.images]
    return compute_review_order(replace(results, images=images))


def format_map(results: Results, items: list[dict[str, Any]], inds: list[int]) -> str:
    scores = score_bboxes([results.images[i] for i in inds], [items[i] for i in inds])
    return f'{100 * scores.means["mAP"]:.1f}'


ORDERS = {'review': compute_review_order, 'random': compute_random_order}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--counts', type=int, nargs='*', default=[1, 5, 20], help='images a class')
    parser.add_argument('--orders', nargs='+', choices=ORDERS, default=list(ORDERS))
    parser.add_argument('--from-scratch', action='store_true', help='as --boxes, and not Retrain')
    arguments = parser.parse_args()
    initial_directory = arguments.out / 'initial'
    if not (initial_directory / 'detections.json').exists():
        print(label(arguments.data, initial_directory).format_text())
    initial = load_results(initial_directory)
    items = TagDataset(arguments.data, test_mode=True).items()
    all_inds = list(range(len(items)))
    rows = [['', 0, 0, *[format_map(initial, items, all_inds)] * 3, '']]
    for count in arguments.counts:
        for order in arguments.orders:
            inds = ORDERS[order](initial)[: count * len(initial.classes)]
            directory = arguments.out / f'{order}_{count}{"_scratch" * arguments.from_scratch}'
            shutil.copytree(initial_directory, directory, dirs_exist_ok=True)
            images = [build_trusted_result(items[i], items[i]['instances']) for i in inds]
            paths = [str(initial.images[i].path) for i in inds]
            boxes = directory / 'corrections.json'
            write_json(boxes, build_coco_document(images, paths, initial.classes))
            start, warm_start = time.perf_counter(), not arguments.from_scratch
            label(arguments.data, directory, overwrite=True, boxes=boxes, warm_start=warm_start)
            seconds, results = round(time.perf_counter() - start), load_results(directory)
            other_inds = sorted(set(all_inds) - set(inds))
            cases = (initial, other_inds), (results, other_inds), (results, all_inds)
            scores = [format_map(labels, items, subset) for labels, subset in cases]
            rows.append([order, count, len(inds), *scores, seconds])
    heading = ['Order', 'Per class', 'Images', 'Others, before', 'Others, after', 'All', 'Seconds']
    for row in (heading, ['---'] * len(heading), *rows):
        print('|', ' | '.join(map(str, row)), '|')


if __name__ == '__main__':
    main()
