"""Transactional writes to a job's output directory.

A job holds a lock, and writes into a hidden staging directory. Its commit first stores the new
manifest there as a journal, and then moves the files, so the next job can complete a commit that
was interrupted. A file is replaced or deleted only if it matches its hash in the old manifest.
"""

import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from ..errors import InputError, format_error_list
from ..utils.files import MANIFEST_NAME, PathLike, write_file
from ..utils.images import find_files
from ..utils.sequences import PackedMapping
from .manifest import FORMAT_VERSION, Manifest, hash_file, read_manifest

LOCK_NAME = '.wsod.lock'
STAGING_NAME = '.wsod-staging'
_EXPORT_NAMES = ('detections.json', 'report.html', 'report', 'voc', 'yolo', 'yolo_seg')
# The entries that each command may create, in addition to checkpoints and logs.
_OUTPUT_NAMES = {
    'train': ('config.py',),
    'label': (*_EXPORT_NAMES, 'coco', 'detector_config.py', 'run/config.py'),
    'detect': (*_EXPORT_NAMES, 'videos'),
    'eval': ('metrics.json', 'precision_recall.png'),
}
_RUN_DIRECTORIES = {'train': '.', 'label': 'run'}
_CHECKPOINT_NAME = re.compile(r'last_checkpoint|(epoch|iter)_\d+\.pth')


class OutputDirectory:
    """One job's transaction on a directory. ``open_output_directory`` creates it.

    Attributes:
        path: The directory.
        staging_path: Where the job writes. It has the layout of ``path``.
        warnings: After the commit, a message that lists the edited files which were kept.
    """

    def __init__(self, path: Path, manifest: Manifest, overwrite: bool) -> None:
        self.path = path
        self.staging_path = path / STAGING_NAME / 'files'
        self.warnings: list[str] = []
        self._manifest, self._overwrite = manifest, overwrite
        self._previous = Manifest(manifest.command)
        self._reused_files: dict[str, str] = {}
        self._journal_path = path / STAGING_NAME / MANIFEST_NAME
        self._staged_job_path = path / STAGING_NAME / 'job'
        self._failure_path = path / STAGING_NAME / 'failed'

    def reuse_run(self) -> bool:
        """Keep the trained model if this same job wrote it and it is intact. Return whether so."""
        run_directory = self.path / _RUN_DIRECTORIES[self._manifest.command]
        pointer = run_directory / 'last_checkpoint'
        if self._overwrite or self._previous.job != self._manifest.job:
            return False
        if not (self._is_unmodified(pointer) and self._is_unmodified(_read_pointer(pointer))):
            return False
        self._reused_files = {
            name: digest
            for name, digest in self._previous.files.items()
            if (self.path / name).is_relative_to(run_directory)
        }
        return True

    def get_final_path(self, staged_path: Path) -> Path:
        """Return the path that ``staged_path`` has after the commit."""
        return self.path / staged_path.relative_to(self.staging_path)

    def _is_unmodified(self, path: Path) -> bool:
        expected = self._previous.files.get(path.relative_to(self.path).as_posix())
        return expected is not None and hash_file(path) == expected

    def _is_replaceable(self, name: str) -> bool:
        path = self.path / name
        if not os.path.lexists(path) or self._is_unmodified(path):
            return True
        return name in self._previous.files and _is_truncated_checkpoint(path)

    def _has_staged_checkpoint(self) -> bool:
        directories = (self.staging_path / name for name in _RUN_DIRECTORIES.values())
        return any(any(directory.glob('*.pth')) for directory in directories)

    def _is_resumed(self) -> bool:
        path = self._staged_job_path
        return path.exists() and path.read_text() == self._manifest.job

    def _load_previous(self) -> None:
        self._previous = read_manifest(self.path / MANIFEST_NAME) or self._previous

    def _check_ownership(self) -> None:
        """Raise ``InputError`` if the job would collide with files that are not on record."""
        command, previous = self._manifest.command, self._previous
        if not (self.path / MANIFEST_NAME).exists() and (images := find_files(self.path)):
            raise InputError(
                f'Output directory {self.path} holds images, such as {images[0]}. Readers skip '
                'output directories, so later jobs would miss them. Choose another --out.'
            )
        if previous.format < FORMAT_VERSION:
            raise InputError(
                f'Output directory {self.path} has format {previous.format}, which has no file '
                'hashes, so edited files cannot be detected. It can be read, but not overwritten. '
                'Choose another --out, or delete the directory.'
            )
        if previous.files and previous.command != command:
            raise InputError(
                f'Output directory {self.path} is from `wsod {previous.command}`. '
                'Choose another --out.'
            )
        paths = [
            self.path / name
            for name in _OUTPUT_NAMES[command]
            if os.path.lexists(self.path / name)
            and not any(f'{file}/'.startswith(f'{name}/') for file in previous.files)
        ]
        if command in _RUN_DIRECTORIES:
            paths += [
                path
                for path in sorted((self.path / _RUN_DIRECTORIES[command]).glob('*'))
                if _CHECKPOINT_NAME.fullmatch(path.name)
                and not self._is_replaceable(path.relative_to(self.path).as_posix())
            ]
        if paths:
            raise InputError(
                f'{paths[0]} was not written by wsod, or has changed since. '
                'Move it, or choose another --out.'
            )

    def _check_replacement(self, input_paths: Iterable[PathLike]) -> None:
        """Raise ``InputError`` unless the job may replace the earlier job's results."""
        previous, root = self._previous, self.path.resolve()
        for input_path in input_paths:
            if (resolved := Path(input_path).resolve()).is_relative_to(root):
                prefix = f'{resolved.relative_to(root).as_posix()}/'.removeprefix('./')
                if any(f'{name}/'.startswith(prefix) for name in previous.files):
                    raise InputError(
                        f'The input {input_path} is among the results in {self.path}, which this '
                        'job would replace. Choose another --out.'
                    )
        is_interrupted = self._has_staged_checkpoint() and not self._failure_path.exists()
        if not self._overwrite and is_interrupted and not self._is_resumed():
            raise InputError(
                f'Output directory {self.path} holds an interrupted job with other images, tags or '
                'settings. Repeat its command to resume it, choose another --out, or pass '
                '--overwrite.'
            )
        if not self._overwrite and previous.files and previous.job != self._manifest.job:
            raise InputError(
                f'Output directory {self.path} holds the results of a job with other images, tags '
                'or settings. Choose another --out, or pass --overwrite.'
            )
        if previous.data != self._manifest.data and (
            edited := [name for name in previous.files if not self._is_replaceable(name)]
        ):
            heading = (
                f'Output directory {self.path} holds edited files that belong to other images or '
                'classes. Move them, or choose another --out'
            )
            raise InputError(format_error_list(heading, edited))

    def _prepare_staging(self) -> None:
        """Create the staging directory. An interrupted run of this job keeps its checkpoints."""
        if not (self.path / MANIFEST_NAME).exists():
            self._previous.write(self.path / MANIFEST_NAME)  # Readers now skip the directory.
        if not (self._is_resumed() and self._has_staged_checkpoint()):
            self._remove_staging()
        elif (run_directory := _RUN_DIRECTORIES[self._manifest.command]) != '.':
            for path in self.staging_path.iterdir():
                if path.name != run_directory:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._failure_path.unlink(missing_ok=True)
        self.staging_path.mkdir(parents=True, exist_ok=True)
        write_file(self._staged_job_path, self._manifest.job)

    def _remove_staging(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path / STAGING_NAME)

    def _abort(self, error: BaseException) -> None:
        if not self._has_staged_checkpoint():
            self._remove_staging()
        elif not isinstance(error, KeyboardInterrupt | OSError):
            self._failure_path.touch()  # A job with corrected settings then needs no --overwrite.

    def _list_staged_names(self) -> Iterator[str]:
        for directory, _, file_names in os.walk(self.staging_path):
            relative_directory = Path(directory).relative_to(self.staging_path)
            for path in map(relative_directory.joinpath, file_names):
                if not path.match('.*.part'):
                    yield path.as_posix()

    def _write_journal(self) -> Manifest:
        def compute_digest(name: str) -> str:
            return hash_file(self.staging_path / name) or self._reused_files.get(name, '')

        staged_names = (n for n in self._list_staged_names() if n not in self._reused_files)
        files = PackedMapping(compute_digest, chain(self._reused_files, staged_names))
        manifest = replace(self._manifest, files=files)
        manifest.write(self._journal_path)
        return manifest

    def _apply_journal(self, manifest: Manifest) -> None:
        """Move the staged files that ``manifest`` lists into the directory. Idempotent."""
        kept_stale_files = {}
        # Deletion comes first: on a case-insensitive file system a stale name may equal a new one.
        stale_names = [name for name in self._previous.files if name not in manifest.files]
        for name in stale_names:
            if self._is_replaceable(name):
                (self.path / name).unlink(missing_ok=True)
            else:
                kept_stale_files[name] = self._previous.files[name]
        kept_names = list(kept_stale_files)
        for name, digest in manifest.files.items():
            if not (self.staging_path / name).exists():
                continue
            if self._is_replaceable(name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.staging_path / name, self.path / name)
            elif hash_file(self.path / name) != digest:
                kept_names.append(name)
        parents = {parent for name in stale_names for parent in PurePosixPath(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # It is not empty.
                (self.path / parent).rmdir()
        if kept_stale_files:
            manifest = replace(manifest, files={**manifest.files, **kept_stale_files})
        manifest.write(self.path / MANIFEST_NAME)
        self._previous = manifest
        self._remove_staging()
        heading = f'Kept your edited files in {self.path}. Delete one to have it written again'
        self.warnings = [format_error_list(heading, kept_names)] if kept_names else []


@contextmanager
def open_output_directory(
    path: PathLike,
    manifest: Manifest,
    overwrite: bool = False,
    data_paths: Iterable[PathLike] = (),
    input_paths: Iterable[PathLike] = (),
) -> Iterator[OutputDirectory]:
    """Lock ``path`` for a job, and commit the staged files if the block succeeds.

    Args:
        path: The output directory.
        manifest: The job's record, without ``files``.
        overwrite: Whether to replace the results of a different job.
        data_paths: The job's images and tag files. None may be inside ``path``.
        input_paths: Its other inputs. None may be among the files that it replaces.
    """
    output = OutputDirectory(Path(path), manifest, overwrite)
    _check_distinct_from_data(output.path, data_paths)
    lock = FileLock(output.path / LOCK_NAME, timeout=0)
    if not (output.path / LOCK_NAME).exists():  # A refused directory must not gain a lock file.
        output._load_previous()
        if not output._journal_path.exists():
            output._check_ownership()
    output.path.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f'Output directory {path} is locked by a running wsod job. Wait for it to end, or '
            'choose another --out.'
        ) from error
    try:
        output._load_previous()
        if journal := read_manifest(output._journal_path):
            output._apply_journal(journal)
        output._check_ownership()
        output._check_replacement(input_paths)
        output._prepare_staging()
        try:
            yield output
        except BaseException as error:
            output._abort(error)
            raise
        output._apply_journal(output._write_journal())
    finally:
        lock.release()


def _check_distinct_from_data(directory: Path, data_paths: Iterable[PathLike]) -> None:
    if directory.is_file():
        raise InputError(f'--out must be a directory, and {directory} is a file.')
    if not directory.exists():
        return
    root = directory.resolve()
    for path in map(Path, data_paths):
        # The link and its target both count.
        if any(p.is_relative_to(root) for p in (path.resolve(), path.parent.resolve() / path.name)):
            raise InputError(
                f'Output directory {directory} contains the input {path}. Choose an --out that '
                'holds none of the data.'
            )


def _read_pointer(pointer: Path) -> Path:
    return pointer.parent / Path(os.fsdecode(pointer.read_bytes().strip())).name


def _is_truncated_checkpoint(path: Path) -> bool:
    """Return whether ``path`` is a checkpoint, or the pointer to one, that lost its end."""
    if not (_CHECKPOINT_NAME.fullmatch(path.name) and path.is_file()):
        return False
    if path.name == 'last_checkpoint':
        return not _read_pointer(path).is_file()
    with path.open('rb') as file:
        return file.read(2) in (b'', b'PK') and not zipfile.is_zipfile(file)
