"""The images of an exported data set: their flat names, their split and their copies."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from ...structures.results import ImageResult, Results
from ...utils.files import atomic_write_path, compute_file_digest
from ...utils.images import is_portable_image, read_image
from ...utils.parallel import thread_map
from ...utils.sequences import MappedSequence
from .records import get_match_key

# Marks our own exports, all of whose splits are read back by default.
EXPORT_DESCRIPTION = 'Model-labelled by wsod_plugin'
SPLITS = ('train', 'val')
VALIDATION_RATIO = 0.2
_JPEG_QUALITY = 95
_MAX_STEM_BYTES = 200
_RESERVED_STEMS = {'classes'}  # labelImg keeps classes.txt among the label files.
# Separators, control characters, and what a list of names would strip or read as a comment.
_UNSAFE_CHARACTERS = re.compile(r'[/\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|^[\s.#]|\s$')
# By source digest and suffix: the last converted file and its digest, which later exports copy.
_converted_files: dict[tuple[str, str], tuple[Path, str]] = {}


@dataclass(slots=True)
class ExportImage:
    """The image at ``index`` of ``results``, and its stem, extension and split in an export."""

    results: Results
    index: int
    stem: str
    suffix: str
    split: str

    @property
    def result(self) -> ImageResult:
        return self.results.images[self.index]

    @property
    def source(self) -> Path:
        return self.results.root / self.results.names[self.index]

    @property
    def file_name(self) -> str:
        return self.stem + self.suffix


def get_flat_stems(names: Sequence[str]) -> list[str]:
    """Return a distinct stem without directories for each relative path.

    A file keeps its stem if no other has it. Otherwise ``dog/1.jpg`` becomes ``dog_1``, and of
    ``a.jpg`` and ``a.png`` the second becomes ``a_2``.
    """

    def sanitize_stem(text: str) -> str:
        encoded_text = _UNSAFE_CHARACTERS.sub('_', text).encode()
        return _UNSAFE_CHARACTERS.sub('_', encoded_text[-_MAX_STEM_BYTES:].decode(errors='ignore'))

    paths = MappedSequence(lambda name: PurePosixPath(name).with_suffix(''), names)
    name_counts = Counter(get_match_key(path.name) for path in paths)
    stems = [
        sanitize_stem(path.name if name_counts[get_match_key(path.name)] == 1 else str(path))
        for path in paths
    ]
    preferred_keys, used_keys = set(map(get_match_key, stems)), set(_RESERVED_STEMS)
    numbers: Counter[str] = Counter()
    for index in sorted(range(len(names)), key=names.__getitem__):
        stem, key = stems[index], get_match_key(stems[index])
        while (new_key := get_match_key(stems[index])) in used_keys or (
            new_key != key and new_key in preferred_keys
        ):
            numbers[key] += 1
            stems[index] = f'{stem}_{numbers[key] + 1}'
        used_keys.add(new_key)
    return stems


def assign_splits(digests: Sequence[str], labels: Iterable[Iterable[int]]) -> list[str]:
    """Return 'train' or 'val' for each image, stratified by the image's rarest class.

    Images with equal digests get the same split. The result does not depend on their order.
    """
    labels_by_digest: dict[str, tuple[int, ...]] = {}  # A tuple takes a quarter of a set's memory.
    for digest, image_labels in zip(digests, labels, strict=True):
        labels_by_digest[digest] = tuple({*labels_by_digest.get(digest, ()), *image_labels})
    counts = Counter(label for group in labels_by_digest.values() for label in group)
    strata = defaultdict(list)
    for digest, group in sorted(labels_by_digest.items()):
        strata[min(group, key=lambda label: (counts[label], label), default=-1)].append(digest)
    validation_digests = {
        digest
        for stratum in strata.values()
        if len(stratum) > 1
        for digest in stratum[: max(1, round(VALIDATION_RATIO * len(stratum)))]
    }
    if not validation_digests and len(labels_by_digest) > 1:
        validation_digests = {min(labels_by_digest)}
    return ['val' if digest in validation_digests else 'train' for digest in digests]


def plan_export(results: Results, keep_png: bool = True) -> list[ExportImage]:
    """Name and split the images. All become JPEG files, except PNG files if ``keep_png``."""
    sources = MappedSequence(results.root.joinpath, results.names)
    splits = assign_splits(
        thread_map(compute_file_digest, sources, 'Hashing images'),
        (image.labels.tolist() for image in results.images),
    )
    suffixes = ('.png' if keep_png and s.suffix.lower() == '.png' else '.jpg' for s in sources)
    fields = zip(get_flat_stems(results.names), suffixes, splits, strict=True)
    return [ExportImage(results, index, *values) for index, values in enumerate(fields)]


def copy_images(images: Sequence[ExportImage], directory: Path) -> None:
    """Write each image into ``directory``, in a form that every tool decodes to the same pixels."""
    directory.mkdir(parents=True, exist_ok=True)
    thread_map(lambda i: _copy_image(i.source, directory / i.file_name), images, 'Copying images')


def _copy_image(source: Path, destination: Path) -> None:
    image_format = 'PNG' if destination.suffix == '.png' else 'JPEG'
    key = compute_file_digest(source), image_format
    with atomic_write_path(destination) as temp_path:
        if is_portable_image(source, image_format):
            shutil.copyfile(source, temp_path)
            return
        converted_path, digest = _converted_files.get(key, (destination, None))
        if os.path.isfile(converted_path) and compute_file_digest(converted_path) == digest:
            shutil.copyfile(converted_path, temp_path)
        else:
            image = Image.fromarray(read_image(source)[..., ::-1])
            image.save(temp_path, image_format, quality=_JPEG_QUALITY)
    _converted_files[key] = destination, compute_file_digest(destination)
