"""Server processes and their workers."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from helpers import build_tiny_config
from review_support import MODEL_BBOX, NAMES, make_state, read_corrections, wait_until

from wsod_plugin.apis import label, load_results
from wsod_plugin.cli import main
from wsod_plugin.errors import InputError
from wsod_plugin.review import serve


def test_two_servers_lose_no_concurrent_edit(directory, start_server):
    servers = [start_server(directory), start_server(directory)]
    path = f'images/{servers[0].request_json("GET", "index")["images"][0]["id"]}'
    base = servers[0].request_json('GET', path)['state']
    rows = [['zebra', x, 0, x + 5, 5] for x in range(40)]

    def add_box(index):
        edited = make_state('draft', ['cat', *MODEL_BBOX], rows[index])
        servers[index % 2].request_json('PUT', path, {'base': base, 'edited': edited})

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(add_box, range(len(rows))))
    assert sorted(read_corrections(directory, 'drafts')[NAMES[0]]) == [['cat', *MODEL_BBOX], *rows]


def test_server_binds_loopback_imports_no_torch_and_stops_its_workers(directory, start_server):
    server = start_server(directory)
    process = psutil.Process(server.process.pid)
    assert [row.laddr for row in process.net_connections()] == [('127.0.0.1', server.port)]
    image_id = server.request_json('GET', 'index')['images'][0]['id']
    body = {'base': make_state('unreviewed'), 'edited': make_state('accepted')}
    server.request_json('PUT', f'images/{image_id}', body)
    server.request_json('POST', 'prepare', {'ids': [image_id]})
    server.request_json('POST', 'retraining')
    workers = process.children()
    assert len(workers) == 2
    assert server.stop() == 0  # run_server asserts that torch is not imported.
    assert not any(worker.is_running() for worker in workers)


def test_killed_segmenter_is_reported(directory, start_server):
    server = start_server(directory)
    server.request_json('POST', 'prepare', {'ids': []})
    [worker] = psutil.Process(server.process.pid).children()
    worker.kill()
    error = wait_until(lambda: server.request_json('GET', 'status')['segmenter'].get('error'))
    assert 'exit status' in error


def test_retraining_exports_an_accepted_box(voc, tmp_path, start_server):
    changes = {f'train_dataloader.sampler.{name}': 8 for name in ('at_least', 'at_most')}
    build_tiny_config('map_refine_dinov2s_voc', '', **changes).dump(tmp_path / 'tiny.py')
    label(voc, tmp_path / 'out', tmp_path / 'tiny.py')
    server = start_server(tmp_path / 'out', retraining='')
    index = server.request_json('GET', 'index')
    image, name = index['images'][0], index['classes'][1]
    edited = make_state('accepted', [name, 10, 20, 50, 60])
    body = {'base': make_state('unreviewed'), 'edited': edited}
    server.request_json('PUT', f'images/{image["id"]}', body)
    server.request_json('POST', 'retraining')
    wait_until(lambda: server.request_json('GET', 'status')['retraining']['state'] != 'running')
    assert server.request_json('GET', 'status')['retraining'].get('error') is None
    assert server.request_json('GET', 'index')['images'][-1]['id'] == image['id']
    results = load_results(tmp_path / 'out')
    exported = results.images[results.names.index(image['name'])]
    assert (exported.bboxes.tolist(), exported.labels.tolist()) == ([[10, 20, 50, 60]], [1])


def test_command_without_port_avoids_a_busy_default_port(directory, monkeypatch, capsys):
    monkeypatch.setattr('waitress.create_server', lambda *_, **__: SimpleNamespace(run=bool))
    with socket.create_server(('127.0.0.1', 0)) as listener:
        port = listener.getsockname()[1]
        monkeypatch.setattr('wsod_plugin.review.server.DEFAULT_PORT', port)
        main(['review', str(directory)])
    main(['review', str(directory)])
    ports = [int(text) for text in re.findall(r'127\.0\.0\.1:(\d+)', capsys.readouterr().out)]
    assert ports[0] != ports[1] == port


def test_busy_port_and_missing_directory_are_input_errors(directory):
    with socket.create_server(('127.0.0.1', 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=f'Cannot listen on port {port}'):
            serve(directory, port)
        with pytest.raises(InputError, match='missing'):
            serve(directory / 'missing', port)
    assert not (directory / 'missing').exists()
