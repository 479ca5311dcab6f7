"""Bad input gets one line that names the cause, a non-zero exit, and no files."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recordings import MATRIX, make_frames, write_tum

from cbknn_slam_core.cli.main import COMMANDS, main
from cbknn_slam_core.cli.output_folder import claimed
from cbknn_slam_core.config import Config
from cbknn_slam_core.io.files.yaml_file import read_mapping
from cbknn_slam_core.io.inputs import open_input

FILES = {
    "typo.yaml": "smoothing:\n  postion: false\n",
    "twice.yaml": "seed: 1\nseed: 2\n",
    "prose.yaml": "use the CPU\n",
    "bomb.yaml": "a: &a [1, 1]\nb: [*a, *a]\n",
    "huge.yaml": "#" * 300_000,
    "desk.tgz": "",
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (write_tum(tmp_path / "tum", make_frames(2)) / "K.txt").write_text(MATRIX)
    write_tum(tmp_path / "bare", make_frames(2))
    (tmp_path / "empty").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere", "cannot read nowhere: No such file"),
        ("no\x1b[2Jwhere", r"no\x1b[2Jwhere"),
        ("desk.tgz", "unpack an archive"),
        ("empty", "no usable frame"),
        ("bare", "no intrinsics for bare"),
        ("tum --intrinsics 1,2,3", "FX,FY,CX,CY"),
        ("tum --depth-scale 0", "--depth-scale: 0 is outside"),
        ("tum --depth-scale nan", "--depth-scale: nan is outside"),
        ("tum --stride 0", "--stride: 0 is outside"),
        ("tum --start 2", "--start is 2, of 2 frames"),
        ("tum --preset fast", "invalid choice"),
        ("tum --set smoothing.colour=false", "the nearest is 'smoothing.color'"),
        ("tum --set depth_scale=5000", "give --depth-scale"),
        ("tum --set smoothing.k0=99", "smoothing.k0"),
        ("tum --set smoothing.color", "KEY=VALUE"),
        ("tum --config none.yaml", "cannot read none.yaml"),
        ("tum --config empty", "empty is not a file"),
        ("tum --config typo.yaml", "typo.yaml: unknown setting 'smoothing.postion'"),
        ("tum --config twice.yaml", "'seed' is given twice"),
        ("tum --config prose.yaml", "name: value"),
        ("tum --config bomb.yaml", "aliases"),
        ("tum --config huge.yaml", "limit of 256 KiB"),
        ("tum --localize", "--localize needs --map"),
        ("tum --initial-pose -1 0 90", "--initial-pose needs --map"),
        ("tum --map none.cbknn", "none.cbknn is not a file"),
        ("tum --map a --map b", "--map: given twice, as a and b"),
        ("tum --map=a --map=b", "--map: given twice, as a and b"),
        ("tum --start 0 --star 1", "--start: given twice, as 0 and 1"),
        ("tum --initial-pose 0 0 0 --initial-pose 0 0 1", "--initial-pose: given twice"),
        ("tum --set seed=1 --set seed:=2", "--set seed is given twice, as 1 and 2"),
        ("tum --set device=cuda --device cpu", "--device cpu contradicts --set device=cuda"),
    ],
)
def test_refusal(tmp_path, capsys, arguments, cause):
    assert main(["run", "--out", "out", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_a_file_cannot_take_the_results(capsys):
    assert main(["run", "tum", "--out", "desk.tgz"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "not a folder" in line


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_of_any_command_drops_a_value(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = re.findall(r"(?m)^  (--[\w-]+) (\S+(?: \S+)*)", capsys.readouterr().out)
    assert flags
    for flag, value in flags:
        if choices := re.match(r"\{(\w+),(\w+)", value):
            first, second = [choices[1]], [choices[2]]
        else:
            numbers = ("0.1", "0.2") if flag == "--voxel" else ("1", "2")
            first, second = ([n] * (3 if flag == "--initial-pose" else 1) for n in numbers)
        if flag != "--set":
            assert main([command, flag, *first, flag, *second]) == 2
            assert f"{flag}: given twice" in capsys.readouterr().err


def test_a_setting_may_be_repeated_in_another_spelling():
    flags = "--set depth.max=4 --set depth.max=4.0 --max-frames 1"
    assert main(["demo", *flags.split()]) == 0


def test_a_flag_may_be_repeated_with_the_same_value(tmp_path):
    assert main(["convert", "tum", "bag", "--start", "1", "--start", "1"]) == 0
    assert len(open_input(tmp_path / "bag")) == 1


def test_an_earlier_map_is_kept(tmp_path, capsys):
    (tmp_path / "empty/map.cbknn").write_text("earlier")
    assert main(["run", "tum", "--out", "empty"]) == 2
    assert "map.cbknn exists" in capsys.readouterr().err
    assert main(["run", "bare", "--out", "empty", "--overwrite"]) == 2
    assert (tmp_path / "empty/map.cbknn").read_text() == "earlier"


@pytest.mark.parametrize("command", ["run tum --out empty", "convert tum empty/bag"])
def test_a_read_only_folder_is_named(capsys, monkeypatch, command):
    # Root may write anywhere, so a folder's mode would not do.
    monkeypatch.setattr("os.access", lambda path, _: path != Path("empty"))
    assert main(command.split()) == 2
    assert capsys.readouterr().err.splitlines()[-1] == "cbknn-slam: cannot write into empty"


def test_two_runs_cannot_share_a_folder(tmp_path, capsys):
    with claimed(tmp_path / "out", [], overwrite=False):
        assert main(["run", "tum", "--out", "out"]) == 2
    assert "another command is writing" in capsys.readouterr().err


def test_settings_as_people_save_them(tmp_path):
    text = (
        "\ufeff# réglages\r\n\r\nsmoothing:\r\n\tcolor:\toff # no\r\n  k0: 3\r\ndepth.max:\xa04e0"
    )
    (tmp_path / "a.yaml").write_bytes(text.encode())
    expected = Config().updated({"smoothing.color": False, "smoothing.k0": 3, "depth.max": 4})
    assert Config().updated(read_mapping(tmp_path / "a.yaml")) == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: cbknn-slam {command}" in capsys.readouterr().out


def test_version(capsys):
    manifest = ElementTree.parse(Path(__file__).parents[2] / "package.xml")
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"cbknn-slam {manifest.findtext('version')}\n"


def test_refusals_do_not_wait_for_the_system():
    program = (
        "import sys; from cbknn_slam_core.cli.main import main\n"
        "print(main(['run', 'bare', '--out', 'out']), 'cbknn_slam_core.slam' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 False\n"


def test_a_run_on_the_cpu_does_without_torch(tmp_path):
    words = ["demo", "--device", "cpu", "--max-frames", "12", "--out", str(tmp_path / "results")]
    program = (
        "import sys; from cbknn_slam_core.cli.main import main\n"
        f"print(main({words}), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("0 False\n")


def test_a_full_disk_gets_one_line_and_leaves_no_bag(tmp_path):
    program = (
        "import resource, sys; from cbknn_slam_core.cli.main import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
        "sys.exit(main(['convert', 'demo', 'empty/bag']))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith("cbknn-slam: cannot write empty/bag")
    assert not any((tmp_path / "empty").iterdir())
