import gc
import random

import pytest
from PIL import Image

from wsod_plugin.datasets.formats import read_tags


@pytest.fixture(autouse=True)
def skip_garbage_collection(monkeypatch):
    """mmengine collects garbage after loading each data set, which is most of these tests' time."""
    monkeypatch.setattr(gc, 'collect', lambda *_: 0)


@pytest.fixture
def write_files(tmp_path):
    """Write distinct 40x30 images by name, and text files by name and content."""

    def write(image_names='', files=None):
        names = image_names.split() if isinstance(image_names, str) else image_names
        for name in (*names, *(files or {})):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        for name in names:
            pixels = random.Random(name).randbytes(40 * 30 * 3)
            Image.frombytes('RGB', (40, 30), pixels).save(tmp_path / name)
        for name, text in (files or {}).items():
            (tmp_path / name).write_bytes(text.encode())

    return write


@pytest.fixture
def read_tag_texts(tmp_path):
    """Return each image's tags, joined by '+', by its path relative to ``tmp_path``."""

    def read(data='', **options):
        images = read_tags(tmp_path / data, **options).images
        return {i.path.relative_to(tmp_path).as_posix(): '+'.join(i.tags) for i in images}

    return read
