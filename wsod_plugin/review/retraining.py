"""Retraining in a worker process, with progress."""

import threading
from pathlib import Path
from typing import Any

from .. import apis
from .worker_process import SendMessage, WorkerProcess


def run_retraining(send_message: SendMessage, directory: str, device: str | None) -> None:
    """The worker: run ``apis.retrain`` and report its progress."""

    def report_progress(stage: str, fraction: float) -> None:
        send_message({'stage': stage, 'fraction': float(fraction)})

    summary = apis.retrain(Path(directory), device=device, on_progress=report_progress)
    send_message({'warnings': summary.notes})


class Retrainer:
    """Runs at most one retraining job for ``directory`` at a time."""

    def __init__(self, directory: Path, device: str | None) -> None:
        self._arguments = str(directory), device
        self._lock = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._status: dict[str, Any] = {'state': 'idle'}

    def get_status(self) -> dict[str, Any]:
        """Return ``state`` ('idle', 'running', 'finished' or 'failed') and its details.

        The details are ``stage`` and ``fraction`` while running, then ``warnings`` or ``error``.
        """
        return self._status

    def start(self) -> None:
        """Start a job, unless one is running."""
        with self._lock:
            if self._worker is None:
                self._worker = WorkerProcess(run_retraining, *self._arguments)
                self._status = {'state': 'running', 'stage': 'Starting', 'fraction': 0}
                threading.Thread(target=self._monitor, args=[self._worker], daemon=True).start()

    def cancel(self) -> None:
        """Terminate the running job, if there is one."""
        with self._lock:
            if self._worker is not None:
                self._worker.terminate()
                self._worker, self._status = None, {'state': 'idle'}

    def _monitor(self, worker: WorkerProcess) -> None:
        outcome: dict[str, Any] = {}
        for message in worker.read_messages():
            with self._lock:
                if 'stage' not in message:
                    outcome = outcome or message
                elif worker is self._worker:
                    self._status = {'state': 'running', **message}
        with self._lock:
            if worker is self._worker:
                state = 'finished' if 'warnings' in outcome else 'failed'
                self._worker, self._status = None, {'state': state, **outcome}
