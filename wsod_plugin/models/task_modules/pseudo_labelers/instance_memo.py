"""Instances in memory, so that later epochs and labeling do not compute them again."""

from collections.abc import Hashable

from mmengine.structures import InstanceData
from torch.utils.data import default_convert

from ....structures.bag import Bag
from ....utils.sequences import RecordPacker


class InstanceMemo:
    """Holds one ``InstanceData`` for each combination of an image, its flip and its tags.

    Entries are compressed, because their masks would otherwise take most of the memory.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Hashable, bytes]] = {}
        self._packer = RecordPacker()

    def store(self, bag: Bag, instances: InstanceData, version: Hashable = None) -> None:
        """Replace the entry of ``bag`` by a copy of ``instances``."""
        self._entries[_get_key(bag)] = version, self._packer.pack(instances.numpy().to_dict())

    def load(self, bag: Bag, version: Hashable = None) -> InstanceData | None:
        """Return a copy of the entry of ``bag`` on the CPU, if it was stored with ``version``."""
        entry = self._entries.get(_get_key(bag))
        if entry is None or entry[0] != version:
            return None
        fields = self._packer.unpack(entry[1])
        # InstanceData.to_tensor would build the instances twice, in every training step.
        return InstanceData(**{name: default_convert(value) for name, value in fields.items()})

    def clear(self) -> None:
        self._entries.clear()


def _get_key(bag: Bag) -> Hashable:
    return bag.sample.img_path, bool(bag.sample.get('flip')), *bag.tags
