"""JPEG responses for data set images, which are decoded as they are for training."""

from pathlib import Path

import cv2
from flask import Response, request

from ..errors import ImageDecodeError
from ..utils.images import limit_long_side, read_image, read_image_size

LONG_SIDES = {'thumbnail': 400, 'full': 6000}
_JPEG_QUALITY = 92


def build_image_response(path: Path, expected_size: tuple[int, int], long_side: int) -> Response:
    """Return the upright image, reduced to ``long_side``, or 304 if the client has cached it.

    Raises:
        ImageDecodeError: The file is unreadable, or its height and width are not ``expected_size``.
    """
    height, width = read_image_size(path)
    if (height, width) != expected_size:
        raise ImageDecodeError(
            f'{path} is {width}x{height}, but was {expected_size[1]}x{expected_size[0]} when it '
            'was labelled. Run `wsod label` again.'
        )
    status = path.stat()
    etag = f'{status.st_size}-{status.st_ctime_ns}'
    if etag in request.if_none_match:
        response = Response(status=304)
    else:
        min_size = max(1, long_side * min(height, width) // max(height, width))
        image = limit_long_side(read_image(path, min_size), long_side)
        encoded = cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        response = Response(encoded.tobytes(), mimetype='image/jpeg')
    response.set_etag(etag)
    return response
