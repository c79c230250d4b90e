"""Generated scenes of colored shapes on clutter, as a VOC tree, for the demo and the tests."""

from pathlib import Path

import cv2
import numpy as np

from wsod_plugin.datasets.formats.voc import format_annotation
from wsod_plugin.structures.results import ImageResult
from wsod_plugin.visualization.drawing import save_image

CLASSES = ('ball', 'crate', 'tent')
_COLORS = ((40, 50, 220), (220, 120, 30), (50, 200, 240))


def _generate_background(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    coarse = rng.uniform(70, 150, (4, 5, 1)) + rng.uniform(-15, 15, (4, 5, 3))
    image = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)


def _draw_shape(image: np.ndarray, label: int, bbox: list[int], color: list[float]) -> None:
    x1, y1, x2, y2 = bbox
    dark_color, center_x = [0.6 * value for value in color], (x1 + x2) // 2
    if CLASSES[label] == 'ball':
        center, radius = (center_x, (y1 + y2) // 2), (x2 - x1) // 2
        cv2.circle(image, center, radius, color, -1, cv2.LINE_AA)
        cv2.ellipse(image, center, (radius // 2, radius), 0, 0, 360, dark_color, 2, cv2.LINE_AA)
    elif CLASSES[label] == 'crate':
        cv2.rectangle(image, (x1, y1), (x2, y2), color, -1)
        cv2.line(image, (x1, y1), (x2, y2), dark_color, 2, cv2.LINE_AA)
        cv2.line(image, (x1, y2), (x2, y1), dark_color, 2, cv2.LINE_AA)
    else:
        cv2.fillPoly(image, [np.array([(x1, y2), (center_x, y1), (x2, y2)])], color, cv2.LINE_AA)
        cv2.line(image, (center_x, y1), (center_x, y2), dark_color, 2, cv2.LINE_AA)


def scene(seed: int, height: int = 240, width: int = 320) -> tuple[np.ndarray, np.ndarray, list]:
    """Return a BGR image of one or two shapes, their boxes, and their labels."""
    rng = np.random.default_rng(seed)
    image, bboxes, labels = _generate_background(rng, height, width), [], []
    for half in rng.permutation(2)[: rng.integers(1, 3)]:
        side = int(rng.uniform(0.25, 0.42) * width)
        x = half * width // 2 + rng.integers(2, width // 2 - side - 1)
        y = rng.integers(2, height - side - 1)
        bboxes.append([int(x), int(y), int(x + side), int(y + side)])
        labels.append(int(rng.integers(len(CLASSES))))
        color = (_COLORS[labels[-1]] + rng.uniform(-20, 20, 3)).tolist()
        _draw_shape(image, labels[-1], bboxes[-1], color)
    return image, np.array(bboxes, np.float32), labels


def write_scenes(tree: Path, splits: dict[str, int], height: int = 240, width: int = 320) -> None:
    """Write a VOC tree. ``splits`` gives the number of scenes in each split."""
    (tree / 'ImageSets/Main').mkdir(parents=True)
    (tree / 'Annotations').mkdir()
    first_seed = 0
    for split, count in splits.items():
        ids = [f'{seed:06}' for seed in range(first_seed, first_seed + count)]
        first_seed += count
        (tree / f'ImageSets/Main/{split}.txt').write_text('\n'.join(ids))
        for id in ids:
            image, bboxes, labels = scene(int(id), height, width)
            save_image(tree / f'JPEGImages/{id}.jpg', image)
            result = ImageResult(
                None, height, width, bboxes, np.ones(len(labels)), np.array(labels)
            )
            annotation = format_annotation(result, f'{id}.jpg', CLASSES)
            (tree / f'Annotations/{id}.xml').write_text(annotation)
