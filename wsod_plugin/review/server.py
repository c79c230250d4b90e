"""The HTTP server of ``wsod review``."""

import logging
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import waitress

from ..errors import InputError
from ..utils.files import PathLike
from .retraining import Retrainer
from .routes import MAX_REQUEST_BYTES, create_app
from .segmenter import SegmenterClient
from .session import ReviewSession

HOST = '127.0.0.1'
DEFAULT_PORT = 8765
_THREAD_COUNT = 12  # A browser opens up to six connections.


def _bind_socket(port: int | None) -> socket.socket:
    if port is None:
        # With a stable port, an open tab reconnects after a restart and saves its pending edits.
        with suppress(OSError):
            return socket.create_server((HOST, DEFAULT_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise InputError(f'Cannot listen on port {port}: {error}. Pass another --port.') from error


def serve(directory: PathLike, port: int | None = None, device: str | None = None) -> None:
    """Serve the correction page on the loopback interface until the process is interrupted.

    Args:
        directory: An output directory of ``wsod label``.
        port: The TCP port, or 0 for any free port. None means ``DEFAULT_PORT`` if it is free,
            and otherwise any free port.
        device: The device of the segmenter and of retraining. None means a GPU if there is one.

    Raises:
        InputError: ``directory`` or its corrections cannot be read, or ``port`` is unavailable.
    """
    session = ReviewSession(Path(directory))
    segmenter, retrainer = SegmenterClient(device), Retrainer(session.directory, device)
    # waitress logs a warning whenever a request waits for a thread.
    logging.getLogger('waitress.queue').setLevel(logging.ERROR)
    with _bind_socket(port) as listener, ExitStack() as cleanup:
        cleanup.callback(segmenter.close)
        cleanup.callback(retrainer.cancel)
        if threading.current_thread() is threading.main_thread():
            # Handle SIGTERM like Ctrl+C, so that the worker processes are terminated too.
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            cleanup.callback(signal.signal, signal.SIGTERM, previous_handler)
        server = waitress.create_server(
            create_app(session, segmenter, retrainer),
            sockets=[listener],
            threads=_THREAD_COUNT,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        url = f'http://{HOST}:{listener.getsockname()[1]}/'
        print(f'Reviewing {directory} at {url} (Ctrl+C stops the server)', flush=True)
        server.run()
