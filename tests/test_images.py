import cv2
import numpy as np
import pytest
from PIL import Image

from wsod_plugin.errors import InputError
from wsod_plugin.utils import images
from wsod_plugin.utils.images import check_image, read_image

GRAY = np.kron([[0, 51], [204, 255]], np.ones((16, 24))).astype(np.uint8)


@pytest.mark.parametrize(
    'name',
    [
        'L.jpg',
        'P.png',
        'LA.png',
        'RGBA.webp',
        'CMYK.jpg',
        'CMYK.tif',
        'RGB.bmp',
        'P.gif',
        'L.pgm',
        'RGB.tga',
        'RGB.jp2',
    ],
)
def test_color_modes_give_the_same_pixels(name, tmp_path):
    Image.fromarray(GRAY).convert(name.split('.')[0]).save(tmp_path / name, lossless=True)
    assert np.abs(read_image(tmp_path / name).astype(int) - GRAY[..., None]).max() <= 2


@pytest.mark.parametrize(('white', 'channels'), [(65535, 1), (4095, 1), (65535, 3)])
def test_sixteen_bit_images_are_scaled(white, channels, tmp_path):
    pixels = (np.dstack([GRAY] * channels) / 255 * white).astype(np.uint16)
    cv2.imwrite(str(tmp_path / 'a.png'), pixels)
    assert np.abs(read_image(tmp_path / 'a.png').astype(int) - GRAY[..., None]).max() <= 1


@pytest.mark.parametrize('orientation', range(1, 9))
def test_orientation_agrees_with_opencv(orientation, tmp_path):
    exif, path = Image.Exif(), tmp_path / 'a.jpg'
    exif[0x0112] = orientation
    Image.fromarray(GRAY).save(path, exif=exif)
    expected = cv2.imread(str(path))
    assert np.array_equal(read_image(path), expected)
    assert check_image(path) == (*expected.shape[:2], orientation)


def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, 'MAX_IMAGE_PIXELS', 1000)
    Image.fromarray(GRAY).save(tmp_path / 'a.png')
    with pytest.raises(InputError, match=r'a\.png: 48x32 is past the limit'):
        read_image(tmp_path / 'a.png')


def test_a_link_cycle_is_not_followed(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / 'a.png')
    (tmp_path / 'again').symlink_to(tmp_path)
    assert images.list_images(tmp_path) == [tmp_path / 'a.png']


@pytest.mark.parametrize('name', ['a.heic', 'a.avif'])
def test_heif_containers_are_found_and_decoded(name, tmp_path):
    pytest.importorskip('pillow_heif').register_heif_opener()
    if name[1:] not in Image.registered_extensions():
        pytest.skip('this Pillow has no AVIF codec')
    Image.fromarray(GRAY).convert('RGB').save(tmp_path / name, quality=95)
    [path] = images.list_images(tmp_path)
    assert check_image(path) == (32, 48, 1)
    assert np.abs(read_image(path).astype(int) - GRAY[..., None]).mean() < 3


@pytest.mark.parametrize('is_quick', [False, True])
def test_a_truncated_jpeg_is_read_unless_much_is_missing(is_quick, tmp_path):
    path = tmp_path / 'a.jpg'
    Image.fromarray(np.random.randint(0, 256, (320, 400, 3), np.uint8)).save(path)
    content, expected = path.read_bytes(), read_image(path)
    path.write_bytes(content[:-20])
    assert check_image(path, is_quick) == (320, 400, 1)
    assert np.array_equal(read_image(path)[:300], expected[:300])
    assert not images.is_portable_image(path, 'JPEG')
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match='truncated'):
        check_image(path, is_quick)
