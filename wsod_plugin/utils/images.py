"""Finding and decoding image files. Every part of the package sees them in one orientation.

OpenCV is imported on first use, since listing and checking images does not need it.
"""

import functools
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import ImageDecodeError, InputError
from .files import MANIFEST_NAME, PathLike
from .limits import MAX_IMAGE_PIXELS

IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.mpo', '.png', '.webp', '.tif', '.tiff', '.bmp', '.gif'),
    *('.avif', '.heic', '.heif', '.hif', '.jp2', '.pbm', '.pgm', '.pnm', '.ppm', '.tga'),
)
UNSUPPORTED_IMAGE_SUFFIXES = (
    *('.arw', '.cr2', '.cr3', '.dng', '.nef', '.orf', '.raf', '.raw', '.rw2', '.dcm', '.exr'),
    *('.jxl', '.psd', '.svg', '.avi', '.mkv', '.mov', '.mp4'),
)
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
# Naming the decoders keeps Pillow from passing a disguised EPS file to Ghostscript.
_FORMATS = ('JPEG', 'PNG', 'WEBP', 'TIFF', 'BMP', 'GIF', 'JPEG2000', 'PPM', 'TGA')
_DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    Image.DecompressionBombError,
)
_JPEG_END = b'\xff\xd9'
_END_MARKERS = {'JPEG': _JPEG_END, 'MPO': _JPEG_END, 'PNG': b'IEND\xaeB`\x82'}
_JPEG_BLOCK_SIZE = 16
_MAX_MISSING_ROW_RATIO = 0.1
_MAX_QUICK_DECODE_PIXELS = 100_000


class ImageHeader(NamedTuple):
    """The upright image's size, and the file's EXIF orientation from 1 to 8."""

    height: int
    width: int
    orientation: int


def find_files(directory: PathLike, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the paths of ``iterate_files``, sorted."""
    return sorted(iterate_files(directory, suffixes), key=lambda path: path.parts)


def iterate_files(
    directory: PathLike, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> Iterator[Path]:
    """Yield the files below ``directory`` that end in one of ``suffixes``, in any case.

    Hidden files and directories, and the output directories of ``wsod``, are skipped.
    """
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        parent_path = Path(parent)
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(('.', '__MACOSX', '@eaDir'))
            and not _is_link_cycle(parent_path / name)
            and not os.path.exists(parent_path / name / MANIFEST_NAME)
        ]
        for name in names:
            if name.lower().endswith(suffixes) and not name.startswith('.'):
                yield parent_path / name


def _is_link_cycle(path: Path) -> bool:
    return path.is_symlink() and path.resolve() in {p.resolve() for p in path.absolute().parents}


def list_images(path: PathLike) -> list[Path]:
    """Return the one image that ``path`` names, or all images below that directory."""
    if not Path(path).exists():
        raise InputError(f'{path}: no such file or directory')
    paths = find_files(path) if Path(path).is_dir() else [Path(path)]
    if not paths:
        raise InputError(f'{path}: found no images ({", ".join(IMAGE_SUFFIXES)})')
    return paths


@functools.cache
def _load_heif_formats() -> tuple[str, ...]:
    """Register the decoders of HEIC and AVIF files, and return those that Pillow has."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in ('AVIF', 'HEIF') if name in Image.OPEN)


@contextmanager
def _open_image(path: PathLike) -> Iterator[Image.Image]:
    try:
        with open(path, 'rb') as file:
            is_heif = file.read(8)[4:] == b'ftyp'
        with Image.open(path, formats=_load_heif_formats() if is_heif else _FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise ImageDecodeError(
                    f'{path}: {image.width}x{image.height} is past the limit of '
                    f'{MAX_IMAGE_PIXELS:,} pixels; scale it down'
                )
            yield image
    except _DECODE_ERRORS as error:
        raise ImageDecodeError(f'{path}: cannot be read as an image: {error}') from error


def _decode_image(image: Image.Image, path: PathLike, min_size: int | None) -> Image.Image:
    """Load the pixels, at a reduced size of at least ``min_size`` if the format can."""
    full_height = image.height
    if min_size:
        image.draft(None, (min_size, min_size))
    try:
        image.load()
        return image
    except OSError:
        if image.format not in ('JPEG', 'MPO'):
            raise
    # Given an end marker, libjpeg decodes a truncated file and fills the missing blocks with gray.
    # Pillow's LOAD_TRUNCATED_IMAGES would apply to the whole process, and accept any loss.
    image = Image.open(io.BytesIO(Path(path).read_bytes() + _JPEG_END), formats=('JPEG',))
    if min_size:
        image.draft(None, (min_size, min_size))
    pixels = np.asarray(image).reshape(image.height, -1)
    is_row_missing = ((pixels == 127) | (pixels == 128)).all(axis=1)
    missing_ratio = np.logical_and.accumulate(is_row_missing[::-1]).mean()
    if missing_ratio > max(_MAX_MISSING_ROW_RATIO, min(_JPEG_BLOCK_SIZE / full_height, 0.5)):
        raise OSError(f'the file is truncated, and {missing_ratio:.0%} of its rows are missing')
    return image


def _has_end_marker(path: PathLike, image_format: str | None) -> bool:
    """Return whether a JPEG or PNG file ends as it should. True for other formats."""
    marker = _END_MARKERS.get(image_format or '', b'')
    with open(path, 'rb') as file:
        file.seek(-len(marker), os.SEEK_END)
        return file.read() == marker


def check_image(path: PathLike, is_quick: bool = False) -> ImageHeader:
    """Return an image's header. Raises ``ImageDecodeError`` if it cannot be decoded.

    With ``is_quick``, a large image is decoded only if its end marker is missing.
    """
    with _open_image(path) as image:
        is_large = image.width * image.height > _MAX_QUICK_DECODE_PIXELS
        if is_quick and is_large and _has_end_marker(path, image.format):
            # PngImageFile.getexif decodes the pixels to look for metadata behind them.
            return _get_header(image, Image.Image.getexif(image))
        header = _get_header(image, image.getexif())
        _decode_image(image, path, min_size=1)
    return header


def read_image_size(path: PathLike) -> tuple[int, int]:
    """Return the upright height and width."""
    with _open_image(path) as image:
        return _get_header(image, image.getexif())[:2]


def _get_header(image: Image.Image, exif: Image.Exif) -> ImageHeader:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    width, height = image.size
    # Pillow reports the size of a TIFF file as it is after rotation.
    if orientation in TRANSPOSED_ORIENTATIONS and image.format != 'TIFF':
        width, height = height, width
    return ImageHeader(height, width, int(orientation) if orientation in range(1, 9) else 1)


def is_portable_image(path: PathLike, image_format: str) -> bool:
    """Return whether a file is a complete, upright, opaque 8-bit image in ``image_format``."""
    with _open_image(path) as image:
        return (
            image.format == image_format
            and image.mode in ('RGB', 'L')
            and not image.has_transparency_data
            and _has_end_marker(path, image_format)
            and _get_header(image, image.getexif()).orientation == 1
        )


def read_image(path: PathLike, min_size: int | None = None) -> np.ndarray:
    """Return the upright image as H×W×3 BGR uint8, with white behind any transparency.

    With ``min_size``, a JPEG may be decoded faster at a reduced size, with sides of at least that.
    """
    with _open_image(path) as image:
        image = _decode_image(image, path, min_size)
        ImageOps.exif_transpose(image, in_place=True)
        return convert_to_bgr(image)


def convert_to_bgr(image: Image.Image) -> np.ndarray:
    """Return a PIL image of any mode as H×W×3 BGR uint8, with white behind any transparency."""
    import cv2

    if image.mode.startswith(('I', 'F')):
        return cv2.cvtColor(_convert_to_uint8(np.asarray(image)), cv2.COLOR_GRAY2BGR)
    if image.has_transparency_data:
        background = Image.new('RGBA', image.size, 'white')
        image = Image.alpha_composite(background, image.convert('RGBA'))
    rgb = image if image.mode == 'RGB' else image.convert('RGB')
    return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _convert_to_uint8(gray: np.ndarray) -> np.ndarray:
    # Cameras store 10, 12 or 14 bits in 16-bit files, which would otherwise be nearly black.
    gray = np.nan_to_num(gray.astype(np.float32))
    max_value = gray.max()
    white_level = next((2**b - 1 for b in (1, 8, 10, 12, 14, 16) if max_value < 2**b), max_value)
    return (gray * (255 / white_level)).clip(0, 255).round().astype(np.uint8)


def check_bgr(image: np.ndarray) -> None:
    """Raise ``InputError`` unless ``image`` is an array as ``read_image`` returns it."""
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or image.size == 0:
        raise InputError(
            f'expected an HxWx3 BGR uint8 image, got shape {image.shape} and type {image.dtype}'
        )


def limit_long_side(image: np.ndarray, long_side: int) -> np.ndarray:
    """Return the image, scaled down to a long side of at most ``long_side``."""
    height, width = image.shape[:2]
    scale = long_side / max(height, width)
    if scale >= 1:
        return image
    return resize(image, max(1, round(height * scale)), max(1, round(width * scale)))


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize without aliasing."""
    import cv2

    # Area averaging is only fast by an integer factor, so halve first and interpolate the rest.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        half_size = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half_size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
