import http.client
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, nullcontext

import cv2
import numpy as np
import pytest
import viser
from small_runs import SMALL, config, demo_frames
from viewer_cost import spectator
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from cbknn_slam_core import Gaussians, InputError, Slam
from cbknn_slam_core.cli.main import main
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.map.blocks import MapChanges
from cbknn_slam_core.viewer.access import refusal
from cbknn_slam_core.viewer.server import address, serving
from cbknn_slam_core.viewer.splats import Splats
from cbknn_slam_core.viewer.viewer import Viewer

RED, BLUE, ORANGE = (1, 0, 0), (0, 0, 1), (1, 0.55, 0)
AHEAD = pose((0, 0, 1), yaw=0, pitch=0)
RANDOM = np.random.default_rng(0)


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def bar(color, centre):
    """One Gaussian that is long along its x axis, and turned so that this points down."""
    rows = centre, (0.3, 0.06, 0.06), (1, 0, 0, 1), 1, color
    return Gaussians(*(np.array([row], np.float32) for row in rows)).packed()


class FakeMap:
    def __init__(self, blocks):
        self.blocks, self.poses = blocks, dict.fromkeys(blocks, AHEAD)

    def changes(self, known, _):
        poses = dict(self.poses)
        stale = {id: self.blocks[id] for id in poses if known.get(id) != self.blocks[id][0]}
        return MapChanges(poses, stale, len(poses), True)


def pixels(page, color):
    """(N, 2) columns and rows, from the middle of the page. viser's panels are in the top 200."""
    rgb = cv2.imdecode(np.frombuffer(page.screenshot(timeout=0), np.uint8), 1)[..., ::-1] / 255
    return np.argwhere(np.abs(rgb - color).max(axis=-1)[200:] < 0.3)[:, ::-1] - (400, 200)


@pytest.mark.browser
def test_chromium_shows_splats_as_they_come_move_and_go(browser):
    map, camera = FakeMap({0: (1, bar(RED, (-1, 0.5, 2)))}), [None]
    page, problems = browser.new_page(viewport={"width": 800, "height": 800}), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request))
    with serving(port=0) as server, Viewer(server, map.changes, lambda: camera[0]):
        page.goto(address(server), timeout=0)
        until(lambda: len(pixels(page, RED)) > 200)
        red = pixels(page, RED)
        assert red[:, 0].mean() < -50 and red[:, 1].mean() > 20
        assert red[:, 1].std() > 3 * red[:, 0].std()
        assert not len(pixels(page, ORANGE))

        camera[0] = AHEAD
        until(lambda: len(pixels(page, ORANGE)))
        map.blocks[0] = 2, bar(BLUE, (-1, 0.5, 2))
        until(lambda: len(pixels(page, BLUE)) and not len(pixels(page, RED)))
        map.poses[0] = AHEAD @ se3.exp(np.array([2.0, 0, 0, 0, 0, 0]))
        until(lambda: (pixels(page, BLUE)[:, 0] > 50).any())
        map.poses = {}
        until(lambda: not len(pixels(page, BLUE)))
        page.close()
    assert problems == []


@pytest.mark.browser
def test_chromium_connects_only_from_the_viewers_own_page(browser):
    opens = """([url, protocol]) => new Promise(answer => {
        const socket = new WebSocket(url, protocol);
        socket.onopen = () => answer(true);
        socket.onerror = () => answer(false);
    })"""
    with serving(port=0) as server, serving(port=0) as other, browser.new_page() as page:
        target = [f"ws://127.0.0.1:{server.get_port()}", f"viser-v{viser.__version__}"]
        for source in server, other:
            page.goto(address(source), timeout=0)
            assert page.evaluate(opens, target) == (source is server)


def test_only_blocks_that_changed_are_sent():
    blocks = {id: (1, RANDOM.random((14, 5000), np.float32)) for id in range(4)}
    map = FakeMap(blocks)
    with serving(port=0) as server, spectator(server.get_port()) as sizes:
        viewer = Viewer(server, map.changes)
        viewer.show_map()
        until(lambda: sum(sizes) > 4 * 160_000)  # all four, at 32 bytes a Gaussian
        sizes.clear()
        map.poses = dict.fromkeys(blocks, np.eye(4))
        blocks[0] = 2, blocks[0][1].copy()
        viewer.show_map()
        blocks[1] = 2, RANDOM.random((14, 5000), np.float32)
        viewer.show_map()
        until(lambda: sum(sizes) > 100_000)
    assert sum(sizes) < 200_000


def test_a_copy_kept_by_changes_equals_the_map_through_training_and_a_reset():
    copy = {}

    def catch_up():
        while blocks := slam.changes({id: each[0] for id, each in copy.items()}, 1).blocks:
            assert len(blocks) == 1
            copy.update(blocks)
        assert all(np.array_equal(copy[each.id][1], each.parameters) for each in slam.submaps())

    with Slam(SMALL, config()) as slam:
        for frames in demo_frames()[:40], demo_frames()[100:110]:
            slam.reset()
            for frame in frames:
                slam.process(frame)
                catch_up()
            slam.finish()
            catch_up()
    assert len(copy) > 1


def command(*arguments):
    """The process, and the port that it says it listens on."""
    line = [sys.executable, "-m", "cbknn_slam_core.cli.main", *arguments, "--port", "0"]
    process = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
    return process, int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])


def test_a_run_is_watched_and_its_map_viewed(tmp_path):
    watched = "demo", "--view", "--max-frames", "30", "--out", tmp_path
    for arguments, last in (watched, "stays"), (("view", tmp_path / "map.cbknn"), ""):
        process, port = command(*arguments)
        try:
            with spectator(port) as sizes:
                until(lambda: sum(sizes) > 100_000)
                assert not last or any(last in line for line in process.stdout)
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0
        finally:
            process.kill()


def test_without_viser_the_refusal_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "viser", None)
    assert main(["demo", "--view", "--out", str(tmp_path / "out")]) == 2
    assert "pip install 'viser" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_host_that_cannot_be_listened_on_is_refused(monkeypatch):
    def refuse(*_, **__):
        raise OSError(99, "Cannot assign requested address")

    monkeypatch.setattr("socket.create_server", refuse)
    with pytest.raises(InputError, match=r"cannot listen on '127\.0\.0\.1'"), serving():
        pass


@pytest.fixture(scope="module")
def port():
    with serving(port=0) as server:
        yield server.get_port()


def handshake(port, host, origin):
    """The status for a browser that reaches our loopback server under the name `host`."""
    options = {"origin": origin, "subprotocols": [f"viser-v{viser.__version__}"]}
    with socket.create_connection(("127.0.0.1", port)) as link:
        try:
            with connect(f"ws://{host}", sock=link, max_queue=None, **options) as websocket:
                return websocket.response.status_code
        except InvalidStatus as refused:
            return refused.response.status_code


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("127.0.0.1:{}", "http://127.0.0.1:{}", 101),
        ("localhost:9000", "http://localhost:9000", 101),  # through ssh -L 9000:...
        ("[::1]:9000", "http://[::1]:9000", 101),
        ("127.0.0.1:{}", "https://example.com", 403),
        ("127.0.0.1:{}", "http://127.0.0.1:1", 403),
        ("127.0.0.1:{}", "null", 403),
        ("example.com:{}", "http://example.com:{}", 403),  # a name that was pointed at us
        ("localhost.example.com:{}", "http://localhost.example.com:{}", 403),
        ("robot.local:{}", "http://robot.local:{}", 403),
    ],
)
def test_only_the_viewers_own_page_may_connect(port, host, origin, status):
    assert handshake(port, host.format(port), origin.format(port)) == status


@pytest.mark.parametrize(
    ("listening_on", "name", "admitted"),
    [
        ("0.0.0.0", "192.168.1.7", True),
        ("0.0.0.0", "robot", True),
        ("::", "Robot.local", True),
        ("0.0.0.0", "robot.example.com", False),
        ("0.0.0.0", "robot.local.example.com", False),
        ("robot.example.com", "robot.example.com", True),
    ],
)
def test_the_names_of_a_viewer_that_is_open_to_the_network(listening_on, name, admitted):
    host = f"{name}:8080"
    assert (refusal(listening_on, host, f"http://{host}") is None) == admitted
    assert refusal(listening_on, host, "http://192.168.1.8:8080")


@pytest.mark.parametrize(("path", "status"), [("/", 200), ("/?websocket=ws://localhost:1", 302)])
def test_the_page_cannot_be_sent_to_another_server(port, path, status):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        assert connection.getresponse().status == status


def test_a_server_that_escaped_the_check_does_not_serve(monkeypatch):
    monkeypatch.setattr("cbknn_slam_core.viewer.server.guarding", lambda _: nullcontext(bool))
    with pytest.raises(InputError, match="any web page"), serving(port=0):
        pass


def test_a_changed_block_is_packed_as_viser_packs_a_new_one():
    old, new = (RANDOM.random((14, count), np.float32) for count in (3, 50))
    with serving(port=0) as server:
        splats = Splats(server.scene)
        for blocks in {0: (1, old)}, {0: (2, new), 1: (1, new)}:
            splats.apply(MapChanges(dict.fromkeys(blocks, AHEAD), blocks, 0, True))
        changed, added = (splats._nodes[id].handle.buffer for id in (0, 1))
    np.testing.assert_array_equal(changed, added)


def test_a_viewer_that_fails_says_so_and_the_results_are_written(
    tmp_path, monkeypatch, capsys, caplog
):
    def fail(*_):
        raise ValueError("no\nluck")

    @contextmanager
    def watched(*arguments):
        with serving(*arguments) as server, spectator(server.get_port()):
            until(server.get_clients)
            yield server

    monkeypatch.setattr(Splats, "apply", fail)
    monkeypatch.setattr("cbknn_slam_core.cli.commands.view.serving", watched)
    for words in (
        ["demo", "--view", "--max-frames", "3", "--out", str(tmp_path)],
        ["view", str(tmp_path / "map.cbknn")],
    ):
        assert main([*words, "--port", "0"]) == 1
        assert "the viewer was stopped by ValueError: no luck" in capsys.readouterr().err
    assert caplog.messages == ["the viewer was stopped by ValueError: no luck"]
