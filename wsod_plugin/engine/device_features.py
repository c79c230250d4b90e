"""Cached features that stay on a GPU between epochs."""

from collections.abc import Callable

import torch

from ..utils.cache import Entry

_MIN_FREE_RATIO = 0.5  # Of the device's memory, which is left for later stages and other processes.


class DeviceFeatureStore:
    """Keeps each entry's ``features`` on ``device`` for as long as half of its memory is free.

    Only the training process may use it: a data loader's workers cannot access its GPU.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._entries: dict[str, Entry] = {}
        self._is_full = False

    def fetch(self, key: str, load: Callable[[], Entry]) -> Entry:
        """Return the entry of ``key``, from ``load`` unless it is on the device."""
        if key not in self._entries:
            entry = load()
            if not self._has_space(entry['features'].nbytes):
                return entry
            features = entry['features'].to(self.device, non_blocking=True)
            self._entries[key] = {**entry, 'features': features}
        # A copy, so that an in-place operation cannot change later epochs.
        return {name: tensor.clone() for name, tensor in self._entries[key].items()}

    def _has_space(self, num_bytes: int) -> bool:
        if not self._is_full:
            # torch's allocator keeps what the steps have used, so that does not count as free.
            num_free_bytes, num_total_bytes = torch.cuda.mem_get_info(self.device)
            self._is_full = num_free_bytes - num_bytes < _MIN_FREE_RATIO * num_total_bytes
        return not self._is_full
