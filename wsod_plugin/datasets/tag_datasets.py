"""Data sets that give training the tags, and no box unless ``boxes`` is set."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.datasets import CocoDataset, VOCDataset
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from ..errors import InputError
from ..proposals.files import ImageInfo, read_proposal_file
from ..utils.sequences import MappedSequence, RecordPacker
from .data_infos import DataInfo, load_data_infos
from .formats import read_tags
from .formats.coco import read_coco
from .formats.records import TaggedImages, concatenate_records
from .formats.source import DataSource, parse_json
from .formats.voc import read_voc_split
from .summary import DataSummary


@DATASETS.register_module()
class TagDataset(BaseDataset):
    """Tagged images in any format that ``wsod`` reads.

    A data info has ``img_id``, ``img_path``, ``file_name``, ``height``, ``width``, ``tags`` (class
    indices) and ``ignored_tags`` (classes with only difficult objects). It has ``instances`` in
    ``test_mode`` only, and ``trusted_instances`` if ``boxes`` lists the image.

    Args:
        data_root: The directory or annotation file.
        split, images, format, image_column, tag_column, tag_separator: As in ``read_tags``.
        boxes: Complete boxes for some of the images, in any format. They replace their tags.
        proposal_file: Proposals to use in place of generated ones, relative to ``data_root``.
        **options: As mmengine's ``BaseDataset``. Without ``metainfo``, classes come from the data.

    Attributes:
        summary: What was read and what was left out. Set in ``test_mode`` only, to save memory.
        broken_images: An error message for each image that cannot be decoded.
    """

    summary: DataSummary

    def __init__(
        self,
        data_root: str,
        split: str | None = None,
        images: str | None = None,
        format: str | None = None,
        image_column: str | None = None,
        tag_column: str | None = None,
        tag_separator: str | None = None,
        boxes: str | None = None,
        proposal_file: str | None = None,
        **options: Any,
    ) -> None:
        self.split, self.images, self.format = split, images, format
        self.image_column, self.tag_column = image_column, tag_column
        self.tag_separator, self.boxes, self.proposal_file = tag_separator, boxes, proposal_file
        self.broken_images: list[str] = []
        options.setdefault('data_prefix', {})
        super().__init__(data_root=str(data_root), **options)

    def read_records(self) -> TaggedImages:
        """Read the annotations. A subclass for another format overrides this."""
        return read_tags(
            self.data_root,
            self.split,
            self.images,
            self.format,
            self.image_column,
            self.tag_column,
            self.tag_separator,
        )

    def load_data_list(self) -> list[DataInfo]:
        records = self.read_records()
        if not records.images:
            raise InputError(f'{records.source}: found no images')
        if not (records.is_annotated or self.test_mode):
            raise InputError(f'{records.source} has no XML files, so it needs test_mode=True')
        data = load_data_infos(records, self._metainfo.get('classes'), self.boxes)
        self.broken_images = data.summary.broken_images
        self._metainfo.setdefault('classes', tuple(data.summary.classes))
        self._metainfo['cooccurring_labels'] = data.cooccurring_labels
        for warning in data.summary.list_warnings():
            print_log(warning, 'current', logging.WARNING)
        if self.proposal_file:
            self._add_proposals(self.proposal_file, records, data.infos)
        if self.test_mode:
            self.summary = data.summary
        else:
            for info in data.infos.values():
                del info['instances']
        return list(data.infos.values())

    def _add_proposals(self, name: str, records: TaggedImages, infos: dict[int, DataInfo]) -> None:
        sizes = {index: (info['height'], info['width']) for index, info in infos.items()}
        images = [
            ImageInfo(image.id, image.path, sizes.get(index))
            for index, image in enumerate(records.images)
        ]
        root = Path(self.data_root)
        proposals = read_proposal_file((root.parent if root.is_file() else root) / name, images)
        for index, info in infos.items():
            info['proposals'] = proposals[index]

    def items(self) -> Sequence[DataInfo]:
        """Return every data info, as the pipeline receives it. Each access gives a new copy."""
        packer = RecordPacker()
        packed = [packer.pack(self.get_data_info(index)) for index in range(len(self))]
        return MappedSequence(packer.unpack, packed)

    def get_cat_ids(self, idx: int) -> list[int]:
        return self.get_data_info(idx)['tags']


@DATASETS.register_module()
class VOCTagDataset(TagDataset):
    """PASCAL VOC. ``ann_file`` is a split (``VOC2007/ImageSets/Main/train.txt``), or several."""

    METAINFO = VOCDataset.METAINFO

    def __init__(self, data_root: str, ann_file: str | Sequence[str], **options: Any) -> None:
        names = [ann_file] if isinstance(ann_file, str) else ann_file
        self.split_files = [Path(data_root, name) for name in names]
        super().__init__(data_root, **options)

    def read_records(self) -> TaggedImages:
        tree = self.data_prefix.get('sub_data_root')
        splits = [read_voc_split(Path(tree or f.parent.parent.parent), f) for f in self.split_files]
        return concatenate_records(splits, self.split_files[0])


@DATASETS.register_module()
class CocoTagDataset(TagDataset):
    """COCO, with ``ann_file`` and ``data_prefix=dict(img=...)`` as in mmdet."""

    METAINFO = CocoDataset.METAINFO

    def read_records(self) -> TaggedImages:
        path, images = Path(self.ann_file).absolute(), self.data_prefix.get('img')
        if not path.is_file():
            raise InputError(f'{self.ann_file}: no such file. Unpack COCO there, or set data_root')
        source = DataSource(path, images=Path(images) if images else None)
        return read_coco(path, parse_json(path), source.build_index(path))
