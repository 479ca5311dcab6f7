import pytest
from capture_layouts import KALIBR, ORB_SLAM_2

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.images.intrinsics import find_intrinsics, parse_intrinsics

ORB_SLAM_3 = ORB_SLAM_2.replace("Camera.f", "Camera1.f").replace("DepthMap", "RGBD.DepthMap")
INFRARED = KALIBR.replace("color", "infra1").replace("[50", "[38")
LENS = (0.1, -0.2, 0.01, 0.02)


@pytest.mark.parametrize(
    ("name", "text", "model", "scale"),
    [
        ("TUM2.yaml", ORB_SLAM_2, "plumb_bob", 5208),
        ("d435.yaml", ORB_SLAM_3, "plumb_bob", 5208),
        (
            "fisheye.yaml",
            ORB_SLAM_3.replace(".p1", ".k3").replace(".p2", ".k4")
            + 'Camera.type: "KannalaBrandt8"',
            "equidistant",
            5208,
        ),
        ("camchain.yaml", KALIBR, "plumb_bob", None),
        ("camchain.yaml", KALIBR.replace("radtan", "equidistant"), "equidistant", None),
        ("camchain.yaml", INFRARED + KALIBR.replace("cam0", "cam1"), "plumb_bob", None),
        (
            "camera.csv",
            "fx,fy,cx,cy,k1,k2,p1,p2\n50,51,31.5,23.25,0.1,-0.2,0.01,0.02",
            "plumb_bob",
            None,
        ),
    ],
)
def test_other_programs_files(tmp_path, name, text, model, scale):
    (tmp_path / name).write_text(text)
    for found in find_intrinsics(tmp_path), parse_intrinsics(str(tmp_path / name)):
        assert found.pinhole == (50, 51, 31.5, 23.25)
        assert (found.distortion[:4], found.model, found.depth_scale) == (LENS, model, scale)


@pytest.mark.parametrize(
    "text",
    [
        "50.0, 0.0, 31.5\n0.0, 51.0, 23.25\n0.0, 0.0, 1.0",
        '\ufeff"CX";"CY";"FX";"FY"\r\n"31.5";"23.25";"50";"51"\r\n',
        "name,value\nfx,50\nfy,51\ncx,31.5\ncy,23.25\n",
        "width,height,cx,cy,fy,fx\n64,48,31.5,23.25,51,50\n",
    ],
)
def test_tables(tmp_path, text):
    (tmp_path / "intrinsics.csv").write_text(text, encoding="utf-8")
    assert find_intrinsics(tmp_path).pinhole == (50, 51, 31.5, 23.25)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", KALIBR.replace("pinhole", "omni"), "its camera model is 'omni'"),
        ("a.yaml", INFRARED + INFRARED.replace("cam0", "cam1"), "may be the colour camera"),
        ("a.yaml", "lens: wide", "give --intrinsics FX,FY,CX,CY"),
        ("a.csv", "fx;fy;cx;cy\n50;51;31,5;23,25\n", "line 2"),
        ("a.csv", "fx,fy,cx,cy\n1,050.5,1,051,31,23\n", "line 2: 6 cells stand under 4"),
        ("a.csv", "fx;50,5\nfy;51\ncx;31\ncy;23\n", "line 1"),
        ("a.csv", "50,5;0;31,5\n0;51,5;23,25\n0;0;1\n", "decimals with a point"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        parse_intrinsics(str(tmp_path / name))
