import copy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from wsod_plugin.models.request_batcher import RequestBatcher


def submit_concurrently(function, inputs, max_batch_size):
    """Return the futures and the batch sizes, with the first call blocked until all are queued."""
    batch_sizes, is_released = [], threading.Event()

    def run_batch(batch):
        batch_sizes.append(len(batch))
        assert is_released.wait(60)
        return function(batch)

    batcher, futures = RequestBatcher(run_batch, max_batch_size), []
    with ThreadPoolExecutor(len(inputs)) as pool:
        for count, rows in enumerate(inputs):
            futures.append(pool.submit(batcher.submit, rows))
            while not batch_sizes or sum(map(len, list(batcher._queues.values()))) < count:
                time.sleep(0.001)
        is_released.set()
    return futures, batch_sizes


def test_queued_inputs_of_one_shape_share_a_batch_and_keep_their_own_outputs(device):
    shapes = [(1, 2), (1, 2), (1, 3), (2, 2), (1, 3), (1, 2), (5, 2)]
    inputs = [torch.rand(shape, device=device) for shape in shapes]
    futures, batch_sizes = submit_concurrently(lambda x: (-x, x.amax(1)), inputs, 4)
    assert sorted(batch_sizes) == [1, 2, 4, 5]
    for rows, future in zip(inputs, futures):
        assert future.result()[0].equal(-rows) and future.result()[1].equal(rows.amax(1))


def test_an_error_reaches_every_caller_in_its_batch():
    inputs = [torch.eye(2)[None], torch.ones(1, 2, 2), torch.eye(2)[None]]
    futures, _ = submit_concurrently(lambda batch: (batch.inverse(),), inputs, 4)
    assert futures[0].result()[0].equal(inputs[0])
    for future in futures[1:]:
        with pytest.raises(torch.linalg.LinAlgError):
            future.result()


def test_it_can_be_copied():
    assert copy.deepcopy(RequestBatcher(torch.unbind))(torch.ones(2, 1)) == (1, 1)
