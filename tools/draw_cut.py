#!/usr/bin/env python
"""Draw how Fewer is More cuts an image: its groups, their density maps, and the sub-images."""

import argparse

import _mmdet_script  # noqa: F401  (It puts the checkout on the path.)
import numpy as np

from wsod_plugin.datasets.transforms import GenerateProposals, LoadUprightImage, NcutSubImages
from wsod_plugin.utils.images import resize
from wsod_plugin.visualization.drawing import (
    draw_bboxes,
    draw_heatmap,
    resize_for_display,
    save_image,
)

_NUM_DRAWN_BBOXES = 25


def draw_cut(path: str, m: int, drop: float) -> np.ndarray:
    """Return a column for each group: its first boxes, its density, and its crop."""
    results = GenerateProposals('edge_boxes')(LoadUprightImage()({'img_path': path}))
    image, scale = resize_for_display(results['img'])
    height, width = image.shape[:2]
    cut = NcutSubImages(m, drop)(results)
    groups = np.split(cut['proposals'] * scale, np.cumsum(cut['num_proposals_per_sub_image'])[:-1])
    columns = []
    for index, boxes in enumerate(groups):
        density = np.zeros((height, width))
        for x1, y1, x2, y2 in boxes.round().astype(int):
            density[y1:y2, x1:x2] += 1
        top_bboxes = boxes[:_NUM_DRAWN_BBOXES]
        picture = draw_bboxes(
            image, top_bboxes, [index] * len(top_bboxes), [''] * len(top_bboxes), width=1
        )
        outline, caption = cut['sub_image_bboxes'][index] * scale, f'{len(boxes)} proposals'
        panels = (
            draw_bboxes(picture, [outline], [index], [caption]),
            draw_heatmap(image, density, 'density'),
            resize(cut['img'][index], width, width),
        )
        columns.append(np.vstack(panels))
    return np.hstack(columns)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('image')
    parser.add_argument('out', help='the JPEG to write')
    parser.add_argument('-m', type=int, default=5, help='the number of sub-images')
    parser.add_argument('--drop', type=float, default=0.1, help="the density filter's fraction")
    arguments = parser.parse_args()
    save_image(arguments.out, draw_cut(arguments.image, arguments.m, arguments.drop))
