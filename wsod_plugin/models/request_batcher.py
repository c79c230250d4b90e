"""Batching of the single-image calls that several threads make to one network."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future

import torch
from torch import Tensor

Outputs = tuple[Tensor, ...]


class RequestBatcher:
    """Merges concurrent calls whose inputs have one shape and GPU into one call of ``function``.

    No call waits for a batch to fill: the thread that finds the network idle runs the inputs that
    were queued while it was busy. CPU inputs are never merged, since one image per core is faster.

    Args:
        function: Maps B×C×H×W inputs to tensors of B rows, without gradients.
        max_batch_size: Inputs are merged up to this many rows.
    """

    def __init__(self, function: Callable[[Tensor], Outputs], max_batch_size: int = 32) -> None:
        self.function, self.max_batch_size = function, max_batch_size
        self._queues: dict[Hashable, list[tuple[Tensor, Future[Outputs]]]] = {}
        self._queue_lock, self._network_lock = threading.Lock(), threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.function, self.max_batch_size)  # Locks cannot be copied.

    def __call__(self, inputs: Tensor) -> Outputs:
        return self.function(inputs) if inputs.is_cpu else self.submit(inputs)

    def submit(self, inputs: Tensor) -> Outputs:
        """Queue ``inputs``, and return their rows of the outputs."""
        key = inputs.shape[1:], inputs.dtype, inputs.device
        future: Future[Outputs] = Future()
        with self._queue_lock:
            self._queues.setdefault(key, []).append((inputs, future))
        with self._network_lock:
            while not future.done():
                self._run_batch(self._pop_requests(key))
        return future.result()

    def _pop_requests(self, key: Hashable) -> list[tuple[Tensor, Future[Outputs]]]:
        with self._queue_lock:
            queue = self._queues[key]
            requests = [queue.pop(0)]
            num_rows = len(requests[0][0])
            while queue and (num_rows := num_rows + len(queue[0][0])) <= self.max_batch_size:
                requests.append(queue.pop(0))
        return requests

    def _run_batch(self, requests: list[tuple[Tensor, Future[Outputs]]]) -> None:
        inputs, futures = zip(*requests, strict=True)
        try:
            outputs = self.function(torch.cat(inputs))
        except BaseException as error:  # Each caller raises it.
            for future in futures:
                future.set_exception(error)
            return
        parts = [output.split([len(rows) for rows in inputs]) for output in outputs]
        for future, *rows in zip(futures, *parts, strict=True):
            future.set_result(tuple(rows))
