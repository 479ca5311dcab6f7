"""The manual's programs run, and what it points to is there."""

import re
from pathlib import Path

import pytest
from recordings import write_tum
from small_runs import SMALL, demo

from cbknn_slam_core.io.files.trajectory_file import write_trajectory

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(path):
    return path.read_text(encoding="utf-8")


def programs():
    pages = [ROOT / "test/released_programs.md", *PAGES]
    return sorted(
        {p for page in pages for p in re.findall(r"```python\n(.*?)```", text(page), re.S)}
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Holds a short recording under the name that the manual uses."""
    folder = tmp_path_factory.mktemp("manual") / "rgbd_dataset_freiburg1_desk"
    write_tum(folder, [demo().read(index) for index in range(8)])
    (folder / "intrinsics.txt").write_text(f"{SMALL.fx} {SMALL.fy} {SMALL.cx} {SMALL.cy}")
    write_trajectory(folder / "groundtruth.txt", demo().ground_truth)
    return folder.parent


@pytest.mark.parametrize("program", programs(), ids=range(len(programs())))
def test_programs_of_today_and_of_every_release_run(program, workplace, monkeypatch, capsys):
    monkeypatch.chdir(workplace)
    exec(program, names := {})
    if "ate_rmse_cm" in program:
        assert float(capsys.readouterr().out) < 1
    if "backward()" in program:
        assert names["T_world_camera"].grad.any() and names["gaussians"].colors.grad.any()
    if "SyntheticSequence" in program:
        assert names["frame"].depth.any() and len(names["truth"]) == len(names["sequence"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_modules_that_the_contributing_page_names_exist():
    table = text(ROOT / "docs/contributing.md").split("## Where things happen")[1].split("##")[0]
    names = re.findall(r"`([\w.]+/[\w./]+\.py)`", table)
    assert names
    assert [name for name in names if not (ROOT / "cbknn_slam_core" / name).exists()] == []
