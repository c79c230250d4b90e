"""Boxes from clicks: ``PointSegmenter`` in a worker process that starts on first use."""

import json
import queue
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..errors import InputError
from .worker_process import Message, SendMessage, WorkerProcess, format_exception


class SegmenterLoadingError(InputError):
    """The model is not loaded yet. The request can be repeated."""


def run_segmenter(send_message: SendMessage, device: str | None) -> None:
    """The worker: load the model and answer requests."""
    from ..apis.segmentation import PointSegmenter, is_segmenter_available  # Imports torch.

    if not is_segmenter_available():
        raise InputError('SAM 2 requires a version of transformers that provides Sam2Model.')
    answer_requests(send_message, PointSegmenter(device))


def answer_requests(send_message: SendMessage, segmenter: Any) -> None:
    """Handle the requests on ``sys.stdin`` until it closes.

    ``{'paths': [...]}`` replaces the queue of images to embed in the background, and has no reply.
    With ``point``, the reply is the ``bboxes`` at that point of the first path, or a ``failure``.
    """
    send_message({'is_ready': True})
    embeddings: dict[str, Future[Any]] = {}
    executor = ThreadPoolExecutor(1)
    for request in map(json.loads, sys.stdin):
        paths = request['paths']
        if 'point' not in request or paths[0] not in embeddings:
            # cancel() fails for an embedding that is running or complete, which is then reused.
            started = {path: future for path, future in embeddings.items() if not future.cancel()}
            embeddings = {
                path: started.get(path) or executor.submit(segmenter.prepare, Path(path))
                for path in paths
            }
        if 'point' in request:
            try:
                embeddings[paths[0]].result()
                bboxes = segmenter.predict_bboxes(Path(paths[0]), *request['point'])
                send_message({'bboxes': bboxes.tolist()})
            except Exception as error:
                del embeddings[paths[0]]
                send_message({'failure': format_exception(error)})
    executor.shutdown(cancel_futures=True)


class SegmenterClient:
    """Thread-safe access to the segmenter's worker process."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._prediction_lock = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._replies: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._pending_request: Message = {'paths': []}
        self._status = {'state': 'loading'}

    def get_status(self) -> dict[str, str]:
        """Return ``state``: 'loading', 'ready', or 'unavailable' with an ``error``."""
        return self._status

    def prepare_images(self, paths: list[Path]) -> None:
        """Embed ``paths`` in the background, in order, instead of any that are still queued."""
        with self._lock:
            self._pending_request = {'paths': list(map(str, paths))}
            worker = self._ensure_worker()
            if self._status['state'] == 'ready':
                worker.send_message(self._pending_request)

    def predict_bboxes(self, path: Path, x: float, y: float) -> list[list[float]]:
        """Return candidate boxes for the object at pixel ``x, y`` of ``path``, best first."""
        with self._prediction_lock:
            with self._lock:
                worker = self._ensure_worker()
                if self._status['state'] == 'loading':
                    raise SegmenterLoadingError('The segmenter is loading.')
                if self._status['state'] == 'unavailable':
                    raise InputError(f'The segmenter is unavailable: {self._status["error"]}')
                worker.send_message({'paths': [str(path)], 'point': [x, y]})
            reply = self._replies.get()
        if 'failure' in reply:
            raise InputError(f'The segmenter failed on {path}: {reply["failure"]}')
        return reply['bboxes']

    def close(self) -> None:
        if self._worker is not None:
            self._worker.terminate()

    def _ensure_worker(self) -> WorkerProcess:
        if self._worker is None:
            self._worker = WorkerProcess(run_segmenter, self._device)
            threading.Thread(target=self._monitor, args=[self._worker], daemon=True).start()
        return self._worker

    def _monitor(self, worker: WorkerProcess) -> None:
        errors = []
        for message in worker.read_messages():
            if 'is_ready' in message:
                with self._lock:
                    self._status = {'state': 'ready'}
                    worker.send_message(self._pending_request)
            elif 'error' in message:
                errors.append(message['error'])
            else:
                self._replies.put(message)
        error = errors[0] if errors else 'The worker process ended.'
        with self._lock:
            self._status = {'state': 'unavailable', 'error': error}
        self._replies.put({'failure': error})  # Releases a request that is waiting for a reply.
