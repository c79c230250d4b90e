import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))

from review_support import ServerProcess, write_label_directory


@pytest.fixture
def directory(tmp_path):
    return write_label_directory(tmp_path)


@pytest.fixture
def start_server():
    """A function that starts a ServerProcess, which is stopped after the test."""
    servers = []

    def start(*arguments, **options):
        servers.append(ServerProcess(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
