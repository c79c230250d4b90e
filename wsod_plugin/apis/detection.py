"""``wsod detect``."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..datasets.formats import write_detections, write_voc, write_yolo
from ..errors import InputError, format_error_list
from ..structures.results import ImageResult, Results
from ..utils.files import PathLike
from ..utils.images import find_files, list_images
from ..utils.parallel import map_readable_images
from ..utils.sequences import MappedSequence, RecordPacker
from ..visualization.report import write_report
from .inferencer import WSODInferencer
from .job_steps import (
    build_results,
    collect_model_warnings,
    collect_unreadable_warnings,
    describe_model,
    hash_images,
)
from .manifest import Manifest, compute_json_digest, hash_file
from .output_directory import open_output_directory
from .summary import Summary
from .video import VIDEO_SUFFIXES, VideoDecodeError, detect_in_video


def detect(
    run: PathLike,
    images: PathLike,
    out: PathLike,
    score_thr: float = 0,
    config: PathLike | None = None,
    overwrite: bool = False,
    *,
    device: str | None = None,
    fast: bool | None = None,
) -> Summary:
    """Detect objects in an image or a video, or in all of those below a directory.

    Args:
        run: A run directory, a checkpoint or a shipped model's name.
        images: The file or directory.
        out: The output directory.
        score_thr: Boxes that score less are dropped. If positive, it also replaces the model's
            per-class thresholds in the report, the VOC and YOLO files and the annotated videos.
        config: A config to use in place of the checkpoint's description.
        overwrite: Whether to replace the results of a different job.
        device: A torch device name. The default is a GPU if there is one.
        fast: As for ``WSODInferencer``.
    """
    if not 0 <= score_thr <= 1:
        raise InputError(f'--score-thr must be between 0 and 1, got {score_thr}.')
    image_paths, video_paths = _list_inputs(Path(images))
    root = Path(images) if Path(images).is_dir() else Path(images).parent
    inferencer = WSODInferencer(run, config, device, fast=fast)
    thresholds = [float(score_thr or threshold) for threshold in inferencer.score_thresholds]
    digests = [
        *hash_images(image_paths),
        *((os.path.abspath(p), hash_file(p)) for p in video_paths),
    ]
    manifest = Manifest(
        'detect',
        job=compute_json_digest([describe_model(inferencer, config), float(score_thr), digests]),
        data=compute_json_digest([inferencer.classes, [path for path, _ in digests]]),
    )
    data_paths = [images, *image_paths, *video_paths]
    with open_output_directory(out, manifest, overwrite, data_paths) as output:
        staging_path, written = output.staging_path, {}
        errors: list[str] = []
        packer = RecordPacker()
        warnings = collect_model_warnings(inferencer)
        if image_paths:
            packed, errors = map_readable_images(
                lambda path: packer.pack(inferencer.detect(path, score_thr)),
                image_paths,
                'Detecting',
            )
        for path in video_paths:
            stem = staging_path / 'videos' / path.relative_to(root)
            try:
                warnings += detect_in_video(inferencer, path, stem, score_thr, thresholds)
                written['Videos'] = staging_path / 'videos'
            except VideoDecodeError as error:
                errors.append(str(error))
        warnings += collect_unreadable_warnings(errors)
        if image_paths:
            predictions = MappedSequence(packer.unpack, list(packed.values()))
            results = build_results(predictions, inferencer.classes, warnings, root)
            confident_results = filter_results(results, thresholds)
            written['Page to look at'] = write_report(
                results, staging_path, thresholds, output.path
            )
            written['COCO JSON'] = write_detections(results, staging_path)
            written['VOC XML'] = write_voc(confident_results, staging_path)
            written['YOLO'] = write_yolo(confident_results, staging_path)
        if not written:
            raise InputError(format_error_list('None of the videos can be read', errors))
    final_paths = {name: output.get_final_path(path) for name, path in written.items()}
    return Summary(final_paths, notes=[*warnings, *output.warnings])


def filter_results(results: Results, score_thresholds: Sequence[float]) -> Results:
    """Return a view without the instances that score below their class's threshold."""
    thresholds = np.array(score_thresholds)

    def filter_image(image: ImageResult) -> ImageResult:
        indices = np.flatnonzero(image.scores >= thresholds[image.labels])
        return replace(
            image,
            bboxes=image.bboxes[indices],
            scores=image.scores[indices],
            labels=image.labels[indices],
            polygons=image.polygons and [image.polygons[index] for index in indices],
        )

    return replace(results, images=MappedSequence(filter_image, results.images))


def _list_inputs(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the images and the videos that ``path`` names."""
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return [], [path]
    video_paths = find_files(path, VIDEO_SUFFIXES) if path.is_dir() else []
    return find_files(path) if video_paths else list_images(path), video_paths
