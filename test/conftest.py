"""Fixtures and rules for the whole suite."""

import os
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from kernel_targets import TARGETS, use_target
from playwright.sync_api import sync_playwright
from pretend_card import pretend_card

from cbknn_slam_core.backend.kernels import Backend
from cbknn_slam_core.rendering.render import shared_pool

NO_DATA = "needs the real data sets"


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real recordings, which the repository does not hold."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CBKNN_DATA") or beside_checkout)
    if not folder.is_dir():
        pytest.skip(f"{NO_DATA}; set CBKNN_DATA to their folder")
    return folder


@pytest.fixture(params=TARGETS)
def device(request, monkeypatch):
    yield use_target(request.param, monkeypatch)
    shared_pool.cache_clear()


@pytest.fixture
def backend(device):
    backend = Backend(device)
    with backend.running():
        yield backend


@pytest.fixture
def card(monkeypatch):
    """A pretended one. A race between its streams fails the test."""
    card = pretend_card(monkeypatch)
    yield card
    assert card.races == []


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH; leave them out with -m 'not browser'"
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA card, and may skip without one")


def pytest_report_header():
    names = "numpy", "scipy", "pillow", "opencv-python-headless", "torch"
    return ", ".join(f"{name} {version(name)}" for name in names)


def forbid_skip(report):
    """In CI, a missing dependency must not pass for success."""
    if os.environ.get("CI") != "true" or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2]
    if NO_DATA not in reason:
        report.outcome = "failed"
        report.longrepr = f"In CI only a test that needs real data or a GPU may skip. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not item.get_closest_marker("gpu"):
        forbid_skip(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skip((yield).get_result())
