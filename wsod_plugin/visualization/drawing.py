"""Drawing boxes and heatmaps on BGR arrays."""

import colorsys
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..utils.files import PathLike, write_file
from ..utils.images import resize

_DISPLAY_LONG_SIDE = 500
_FONT_SIZE, _CAPTION_PADDING = 14, 3


def get_label_color(label: int) -> tuple[int, int, int]:
    """Return a bright color. Hues of consecutive labels differ by the golden angle."""
    blue, green, red = colorsys.hsv_to_rgb((0.3 + label * 0.618) % 1, 0.7, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


def resize_for_display(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the image at a size on which captions are legible, and the scale factor."""
    scale = _DISPLAY_LONG_SIDE / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return resize(image, height, width), scale


def draw_bboxes(
    image: np.ndarray, bboxes: Any, labels: Sequence[int], captions: Sequence[str], width: int = 3
) -> np.ndarray:
    """Return a copy of the image with N×4 boxes, the first on top."""
    canvas = Image.fromarray(image)
    image_draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(_FONT_SIZE)
    for bbox, label, caption in reversed(list(zip(bboxes, labels, captions, strict=True))):
        x1, y1, x2, y2 = map(float, bbox)
        color = get_label_color(label)
        image_draw.rectangle((x1, y1, x2, y2), outline=color, width=width)
        if caption:
            origin = (x1 + _CAPTION_PADDING, y1)
            _, _, right, bottom = image_draw.textbbox(origin, caption, font)
            image_draw.rectangle(
                (x1, y1, right + _CAPTION_PADDING, bottom + _CAPTION_PADDING), color
            )
            image_draw.text(origin, caption, 'black', font)
    return np.array(canvas)


def draw_caption(image: np.ndarray, caption: str) -> np.ndarray:
    """Return a copy of the image with a caption in its top left corner."""
    return draw_bboxes(image, [(0, 0, 0, 0)], [0], [caption])


def draw_heatmap(image: np.ndarray, heatmap: np.ndarray, caption: str) -> np.ndarray:
    """Return the image blended with an h×w heatmap, which is normalized by its maximum."""
    heatmap = cv2.resize(heatmap.clip(min=0).astype(np.float32), image.shape[1::-1])
    levels = (255 * heatmap / max(heatmap.max(), 1e-6)).astype(np.uint8)
    blended = cv2.addWeighted(image, 0.4, cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), 0.6, 0)
    return draw_caption(blended, caption)


def save_image(path: PathLike, image: np.ndarray) -> None:
    """Write a JPEG."""
    write_file(path, cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes())
