"""Child processes that exchange JSON lines with the server.

Everything that needs torch runs in one. In a thread, importing torch and training would hold the
GIL and delay edits, and a crash or an out-of-memory kill would end the server.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ..errors import InputError

Message = dict[str, Any]
SendMessage = Callable[[Message], None]

# The child uses the parent's sys.path, without the working directory that `python -c` prepends.
# With sys.argv[0] == 'wsod', importing the package does not import mmdet.
_BOOTSTRAP = (
    'import sys; target, arguments, *sys.path[:] = sys.argv[1:]; sys.argv = ["wsod"];'
    f'from {__name__} import run_worker; run_worker(target, arguments)'
)


class WorkerProcess:
    """Runs ``function(send_message, *arguments)``, a module-level function, in a new interpreter.

    The function reads the parent's messages as JSON lines from ``sys.stdin``. If it raises, the
    last message is ``{'error': text}``.
    """

    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        target = f'{function.__module__}:{function.__name__}'
        command = [sys.executable, '-c', _BOOTSTRAP, target, json.dumps(arguments), *sys.path]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1, text=True
        )

    def send_message(self, message: Message) -> None:
        """Write ``message`` to the child. If it has exited, ``read_messages`` reports that."""
        with suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(message) + '\n')

    def read_messages(self) -> Iterator[Message]:
        """Yield the child's messages until it exits, then an error if its exit status is not 0."""
        with self._process.stdout as lines:
            yield from map(json.loads, lines)
        with suppress(OSError):
            self._process.stdin.close()
        if exit_status := self._process.wait():
            yield {'error': f'The worker process ended with exit status {exit_status}.'}

    def terminate(self) -> None:
        self._process.terminate()
        self._process.wait()


def run_worker(target: str, arguments_json: str) -> None:
    """The child's entry point. ``target`` is ``module:function``."""
    # Ctrl+C reaches the whole process group. The server terminates its children itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Reserve the pipe for messages, and redirect whatever libraries print to stderr.
    channel = os.fdopen(os.dup(1), 'w', buffering=1)
    os.dup2(2, 1)

    def send_message(message: Message) -> None:
        channel.write(json.dumps(message) + '\n')

    try:
        pkgutil.resolve_name(target)(send_message, *json.loads(arguments_json))
    except Exception as error:
        send_message({'error': format_exception(error)})


def format_exception(error: Exception) -> str:
    """Return the message to display for ``error``. Print the traceback of an unexpected one."""
    if isinstance(error, InputError | OSError):
        return str(error)
    sys.excepthook(type(error), error, error.__traceback__)
    return f'{type(error).__name__}: {error}'
