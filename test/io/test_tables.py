"""Headings, and the error cells of spreadsheets."""

import numpy as np
import pytest
from recordings import MATRIX, make_frames, write_tum

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import quaternion
from cbknn_slam_core.io.files.table import read_table
from cbknn_slam_core.io.files.trajectory_file import COLUMNS, read_trajectory
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.sensors.files import IMU_COLUMNS, read_sensors

POSES = np.array([[t, 1, 2, 3, 0.1, 0.7, -0.5, 0.5] for t in (10.0, 11.0)])
IMU = np.array([[t, 0.1, 0.2, 0.3, 1, 2, 9.5] for t in (10.0, 11.0)])
W_FIRST = [0, 1, 2, 3, 7, 4, 5, 6]
FELT_FIRST = [0, 4, 5, 6, 1, 2, 3]
ERRORS = (
    "#N/A #DIV/0! #VALUE! #NAME? Err:502 Fehler:502 #NV #WERT! #¡VALOR! #¿NOMBRE? #Н/Д #YOK #####"  # noqa: RUF001
)


def written(path, heading, rows, separator=" "):
    np.savetxt(path, rows, "%.9f", separator, header=heading, comments="", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("heading", "order"),
    [
        ("timestamp tx ty tz qw qx qy qz", W_FIRST),
        ("# timestamp tx ty tz qw qx qy qz", W_FIRST),
        ("Run 7, second floor\n\n# columns: time x y z qw qx qy qz\n# by the wheels", W_FIRST),
        ('"Time (s)","X","Y","Z","Q.w","Q.x","Q.y","Q.z"', W_FIRST),
        (
            "#t,p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []",
            W_FIRST,
        ),
        (
            "qx qy qz qw pose.position.x pose.position.y pose.position.z stamp",
            [4, 5, 6, 7, 1, 2, 3, 0],
        ),
        ("t (s since the start) x (in m) y (in the map frame) z (up) qx [-] qy qz qw", range(8)),
        ("seq time x y z qx qy qz qw speed", [1, *range(8), 2]),
        ("Zeit Ort_x Ort_y Ort_z Lage_x Lage_y Lage_z Lage_w", list(range(8))),
        ("# the base in the odometry frame, at 50 Hz", list(range(8))),
        ("# time position quaternion", list(range(8))),
    ],
)
def test_poses_are_read_by_their_heading(tmp_path, heading, order):
    path = written(
        tmp_path / "odometry.txt", heading, POSES[:, order], "," if "," in heading else " "
    )
    (tmp_path / "mount.txt").write_text("0 0 0 0 0 0 1")
    for poses in read_trajectory(path), read_sensors(tmp_path).odometry:
        np.testing.assert_allclose(poses.stamps, [10, 11])
        np.testing.assert_allclose(poses.poses[:, :3, 3], POSES[:, 1:4])
        np.testing.assert_allclose(poses.poses[:, :3, :3], quaternion.to_matrix(POSES[:, 4:]))


@pytest.mark.parametrize(
    ("heading", "scales"),
    [
        ("timestamp ax ay az wx wy wz", 1),
        ("t;Accel X;Accel Y;Accel Z;Gyro X;Gyro Y;Gyro Z", 1),
        ("t xacc yacc zacc xgyro ygyro zgyro", 1),
        (
            "t [ns] ax [g] ay [g] az [g] gx_dps gy (°/s) gz [deg/s]",
            [1e9, *[1 / 9.80665] * 3, *[180 / np.pi] * 3],
        ),
    ],
)
def test_an_imu_is_read_by_its_heading_and_units(tmp_path, heading, scales):
    written(tmp_path / "imu.txt", heading, IMU[:, FELT_FIRST] * scales)
    np.testing.assert_allclose(read_sensors(tmp_path).imu, IMU, atol=1e-7)


def test_a_mount_is_read_by_its_heading(tmp_path):
    (tmp_path / "mount.txt").write_text("qw qx qy qz x_mm y_mm z_mm\n.5 -.5 .5 -.5 150 0 300")
    expected = [[0, 0, 1, 0.15], [-1, 0, 0, 0], [0, -1, 0, 0.3]]
    np.testing.assert_allclose(read_sensors(tmp_path).mount.poses[0, :3], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("heading", "names", "rows"),
    [
        ("Zeit Ort_x Ort_y Ort_z Lage_w Lage_x Lage_y Lage_z", COLUMNS, POSES),
        ("t x y z w x y z", COLUMNS, POSES),
        ("t x y z q0 q1 q2 q3", COLUMNS, POSES),
        ("t x[ft] y[ft] z[ft] qx qy qz qw", COLUMNS, POSES),
        ("Zeit ax ay az wx wy wz", IMU_COLUMNS, IMU),
        ("# time accel(3) gyro(3)", IMU_COLUMNS, IMU),
    ],
)
def test_a_heading_that_speaks_against_the_usual_order_is_refused(tmp_path, heading, names, rows):
    with pytest.raises(InputError, match=r"a\.txt, line 1: "):
        read_table(written(tmp_path / "a.txt", heading, rows), names)


@pytest.mark.parametrize("error", ERRORS.split())
@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
def test_no_row_with_an_error_cell_is_dropped(tmp_path, error, separator):
    good = [str(number) for number in POSES[0]]
    for cells in [error, *good[1:]], [*good[:3], error, *good[4:]], [*good[:7], error], [error] * 8:
        for line in 0, 1, 2:
            rows = [good, good]
            rows.insert(line, cells)
            (tmp_path / "a.txt").write_text("\n".join(map(separator.join, rows)), "utf-8")
            with pytest.raises(InputError, match=f"line {line + 1}: "):
                read_trajectory(tmp_path / "a.txt")


def test_an_error_cell_in_an_index_is_refused(tmp_path):
    (write_tum(tmp_path, make_frames(2)) / "K.txt").write_text(MATRIX)
    with (tmp_path / "rgb.txt").open("a") as index:
        index.write("#N/A rgb/3.png\n")
    with pytest.raises(InputError, match=r"rgb\.txt, line 4: #N/A is a spreadsheet's error"):
        open_input(tmp_path)


def test_comments_stay_comments(tmp_path):
    comments = "#TODO fix 3\n#NOTE! taken in 2024\n#FPS 30\n#9 1 2 3 0 0 0 1\n########\n# was #N/A"
    path = written(tmp_path / "a.txt", comments, POSES)
    path.write_text(path.read_text().rstrip() + " #OK")
    np.testing.assert_allclose(read_table(path, COLUMNS).rows, POSES)


@pytest.mark.parametrize(
    "text",
    [
        ",t,x,y,z,qx,qy,qz,qw\n0,10,1,2,3,.1,.7,-.5,.5",  # with the index of pandas
        "t,,x,y,z,qx,qy,qz,qw,note\n10,,1,2,3,.1,.7,-.5,.5,",
        "seq;t;x;y;z;qx;qy;qz;qw;speed\n;10;1;2;3;.1;.7;-.5;.5;4",
        "seq,t,x,y,z,qx,qy,qz,qw,note\n,10,1,2,3,.1,.7,-.5,.5,at rest",
        "# t x y z qx qy qz qw\n\t10\t1 2 3\t.1 .7 \N{MINUS SIGN}.5 .5",
    ],
)
def test_empty_cells_and_text_shift_no_column(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    np.testing.assert_allclose(read_table(tmp_path / "a.csv", COLUMNS).rows, POSES[:1])


@pytest.mark.parametrize(
    "comment", ["#RGB 640 480", "#D435 640x480 30fps", "#GT 2024 03", "#RGB/IR", "#W/H 4 3", "#OK?"]
)
def test_a_comment_in_capitals_is_no_error_cell(tmp_path, comment):
    path = written(tmp_path / "a.txt", comment, POSES)
    path.write_text(path.read_text().rstrip() + " #TODO!")
    np.testing.assert_allclose(read_table(path, COLUMNS).rows, POSES)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("sec,nanosec", [2.5e8, 5e8]),
        ("header.stamp.sec,header.stamp.nanosec", [2.5e8, 5e8]),
        ("stamp_secs,stamp_nsecs", [2.5e8, 5e8]),
        ("tv_sec,tv_usec", [2.5e5, 5e5]),
        ("time [s],time [ms]", [10250, 11500]),
    ],
)
def test_a_stamp_in_two_columns(tmp_path, names, parts):
    rows = np.insert(POSES, 1, parts, axis=1)
    path = written(tmp_path / "a.csv", f"{names},x,y,z,qx,qy,qz,qw", rows, ",")
    np.testing.assert_allclose(read_trajectory(path).stamps, [10.25, 11.5])


def test_whole_seconds_that_repeat_are_refused(tmp_path):
    rows = [[10, part, *POSES[0, 1:]] for part in range(5)]
    with pytest.raises(InputError, match="whole seconds"):
        read_trajectory(written(tmp_path / "a.txt", "sec rest x y z qx qy qz qw", rows))


def imu_heading(first, second, axes="xyz"):
    return ",".join(["t", *(name.format(axis) for name in (first, second) for axis in axes)])


@pytest.mark.parametrize(
    ("felt", "turning", "scales"),
    [
        ("imu_acc_{}", "imu_gyro_{}", (1, 1)),
        ("lin_{}", "ang_{}", (1, 1)),
        ("a{} (body frame) [m s^-2]", "g{} (degrees/s)", (1, 180 / np.pi)),
        ("a{} [mg]", "g{} [mdps]", (1e3 / 9.80665, 180e3 / np.pi)),
        ("accel_{}_mps2", "gyro_{}_deg", (1, 180 / np.pi)),
    ],
)
def test_more_names_and_units_of_an_imu(tmp_path, felt, turning, scales):
    rows = IMU[:, FELT_FIRST] * np.repeat([1, *scales], [1, 3, 3])
    written(tmp_path / "imu.txt", imu_heading(felt, turning), rows, ",")
    np.testing.assert_allclose(read_sensors(tmp_path).imu, IMU, atol=1e-7)


def test_units_that_are_spelled_out(tmp_path):
    heading = "time [milliseconds],x [millimeters],y_millimetres,z (centimeters),qx,qy,qz,qw"
    path = written(tmp_path / "a.csv", heading, POSES * [1e3, 1e3, 1e3, 100, 1, 1, 1, 1], ",")
    np.testing.assert_allclose(read_table(path, COLUMNS).rows, POSES)


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        (imu_heading("userAccel{}", "rotationRate{}"), "usual order"),
        (imu_heading("acc{}", "gyr{}", "012"), "usual order"),
        (imu_heading("a{}", "w{}", "123"), "usual order"),
        (imu_heading("gyr{}_dps", "acc{}", "012"), "or units"),
        (imu_heading("gyro_{}_rpm", "a{}"), "or units"),
        (imu_heading("g{} [furlongs]", "a{}"), "'furlongs', which is not a known unit"),
        (imu_heading("first_{}", "second_{}"), "hold gravity"),
        ("", "hold gravity"),
    ],
)
def test_an_imu_that_would_be_misread_is_refused(tmp_path, heading, cause):
    written(tmp_path / "imu.txt", heading, IMU[:, FELT_FIRST], ",")
    with pytest.raises(InputError, match=cause):
        read_sensors(tmp_path)


@pytest.mark.parametrize("names", [("gyr{}", "acc{}", "012"), ("Drehung_{}", "Kraft_{}")])
def test_unknown_names_in_the_usual_order_are_read(tmp_path, names):
    written(tmp_path / "imu.txt", imu_heading(*names), IMU, ",")
    np.testing.assert_allclose(read_sensors(tmp_path).imu, IMU)
