"""Cases that invite a confident wrong pose, each a function that returns its figures."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from robot_scenarios import CAMERA_ALONE, Outcome, localising, run
from scenarios import Figures, frames_of, posed
from scipy.spatial import cKDTree

from cbknn_slam_core import Camera, Config, Frame, Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.synthetic import furniture, paint, path, rooms, sites
from cbknn_slam_core.io.synthetic.drive import DRIVE_RATE, Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import FIRST_STAMP, SyntheticSequence
from cbknn_slam_core.recognition.loop_closer import LoopCloser
from cbknn_slam_core.recognition.matching import Match
from cbknn_slam_core.recognition.relocalizer import Relocalizer
from cbknn_slam_core.recognition.verifier import PoseBelief

TALL_ROBOT = Robot(camera_position=(0.1, 0, 1.0), camera_pitch=10, speed=1.0, turn_rate=90)
_TO_THE_TWIN = [(0, -0.8, 0, -150), (3, 0, 0, -90), (6, 0.6, 0, 0), (12, 5.8, 0, 0)]
_SOUTH = [(13.2, 6, 0, -90), (15, 6, 0, -110), (20, 6, 0, 90), (25, 6, 4.6, 90), (28, 6, 5, 180)]
_NORTH = [(13.2, 6, 0, 110), (15, 6, 0, 130), (20, 6, 0, 270), (22, 6, 0, 290)]
TWIN_CASES = {
    "covered": (_SOUTH, (12.3, 12.9), False, False),
    "covered, with odometry": (_SOUTH, (12.3, 12.9), True, False),
    "a new segment": (_NORTH, (12, 13.2), False, False),
    "long covered, with odometry": (_NORTH, (12, 13.2), True, False),
    "localising": (_SOUTH, (0, 0), True, True),
    "localising, covered": (_SOUTH, (12.3, 12.9), False, True),
}
"""The route in the twin room, the seconds with the lens covered, odometry, and localisation."""


def covered(frame: Frame) -> Frame:
    return replace(frame, rgb=0 * frame.rgb, depth=0 * frame.depth)


def twin_room(case: str, config: Config, camera: Camera, rate: float = 15) -> Figures:
    """From a mapped room into its unmapped twin, 6 m east."""
    route, (start, end), odometry, localises = TWIN_CASES[case]

    def walk(
        rows: list[tuple[float, ...]], prepare: Callable[[Slam], None] | None = None
    ) -> Outcome:
        waypoints = path.through([(t, x, y, 1.3, yaw, 12) for t, x, y, yaw in rows])
        scene, count = rooms.building(look_alike=True), int(rows[-1][0] * rate)
        sequence = SyntheticSequence(scene, waypoints, count, camera=camera, rate=rate)
        truth = sequence.ground_truth
        frames = (
            replace(
                covered(f) if start <= n / rate < end else f,
                T_odom_camera=truth.poses[n] if odometry else None,
            )
            for n, f in enumerate(frames_of(sequence))
        )
        return run(camera, frames, truth, config, prepare)

    with tempfile.TemporaryDirectory() as folder:
        if localises:
            walk(_TO_THE_TWIN[:3]).slam.save(saved := Path(folder, "map.cbknn"))
        outcome = walk(_TO_THE_TWIN + route, localising(saved) if localises else None)
    return _wrong_places(outcome)


def aisles(bays: int, config: Config, camera: Camera) -> Figures:
    """Three identical aisles, with 2 s of darkness in the turn into the third."""
    dark = 2 * (2 * bays + 2.4) + 8.4
    scene, route = sites.aisles(3, bays), sites.aisle_route(3, bays)
    drive = Drive(scene, route, TALL_ROBOT, dark=((dark, dark + 2),), camera=camera)
    return _wrong_places(run(camera, frames_of(drive), drive.ground_truth, config))


def _wrong_places(outcome: Outcome) -> Figures:
    return {"in_the_wrong_place": np.sum(outcome.distances > 1)} | outcome.figures()


def carried(config: Config, camera: Camera, localises: bool = False) -> Figures:
    """A robot maps two rooms. With its lens covered and its wheels still, it is put back in the
    first, where it stays for 4 s and then turns."""
    scene = rooms.building()
    there = Drive(scene, [(0, 0), 180, -180, (6, 0), 60], TALL_ROBOT, camera=camera)
    back = Drive(scene, [(0.2, 0.1), (0.2, 0.11), 90], TALL_ROBOT, camera=camera)
    frames, rest = list(frames_of(there)), round(4 * DRIVE_RATE)
    last, hidden = frames[-1], round(2 * DRIVE_RATE)
    later = [covered(back.read(0))] * hidden + [back.read(n % 4) for n in range(rest)]
    T_odom_moved = last.T_odom_camera @ se3.inverse(back.read(0).T_odom_camera)
    later = [
        replace(
            f,
            stamp=last.stamp + (n + 1) / DRIVE_RATE,
            T_odom_camera=T_odom_moved @ f.T_odom_camera,
            R_gyro_camera=None,
        )
        for n, f in enumerate([*later, *frames_of(back)])
    ]
    poses = np.concatenate(
        [
            there.ground_truth.poses,
            back.ground_truth.poses[[0] * (hidden + rest)],
            back.ground_truth.poses,
        ]
    )
    truth = Trajectory(np.array([frame.stamp for frame in frames + later]), poses)
    with Slam(camera, config) as slam:
        slam.start_at(poses[0], levelled=True)
        results = [slam.process(frame) for frame in frames]
        slam.localization_only = localises
        results += map(slam.process, later)
        slam.finish()
    outcome, seeing = Outcome(slam, results, truth), slice(len(frames) + hidden, None)
    found = outcome.distances[seeing] < 0.1
    return {
        "seconds_to_find": (np.flatnonzero(~found).max(initial=-1) + 1) / DRIVE_RATE,
        "wrong_while_tracking": np.sum(outcome.tracking[seeing] & ~found),
        "stray_share": _stray_share(slam, scene),
    }


def false_loop(
    injected: bool,
    config: Config,
    camera: Camera,
    joins: bool = False,
    restart: float | None = None,
    finishes: bool = False,
) -> Figures:
    """In the twin room, the verifier's checks are switched off until one loop to the first room has
    passed. With `joins` there is no odometry, and a covered lens has begun a segment there.
    `restart` seconds after the loop, the map is saved and loaded, after `finish` if it `finishes`.
    """
    scene = rooms.building(look_alike=True)
    route = [(0, 0), -150, 150, (6, 0), -150, 150, -150, (0.3, 0), 150]
    drive = Drive(scene, route, TALL_ROBOT, dark=((10.9, 11.7),) * joins, camera=camera)
    frames, closed, results = list(frames_of(drive)), [], []
    from_stamp = FIRST_STAMP + 11.7 * joins
    close = LoopCloser.close

    def close_unchecked(closer: LoopCloser, id: int, match: Match) -> bool:
        if closed or not injected:
            return close(closer, id, match)
        with mock.patch.object(LoopCloser, "_is_torn", lambda *_: False):
            closed.append(close(closer, id, match))
        return True

    def gullible(check: Callable[..., bool]) -> Callable[..., bool]:
        return lambda belief, *jump: (
            check(belief, *jump) or (injected and not closed and belief.stamp > from_stamp)
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        Slam(camera, config) as slam,
        mock.patch.object(PoseBelief, "allows", gullible(PoseBelief.allows)),
        mock.patch.object(PoseBelief, "expects", gullible(PoseBelief.expects)),
        mock.patch.object(LoopCloser, "close", close_unchecked),
    ):
        slam.start_at(drive.ground_truth.poses[0], levelled=True)
        coming, since_loop = iter(CAMERA_ALONE(frames) if joins else frames), 0.0
        with mock.patch.object(Relocalizer, "search", lambda *_: None):
            for frame in coming:
                results.append(slam.process(frame))
                if restart is not None:
                    slam.blocks()  # which waits for the mapper
                    since_loop += len(closed) / DRIVE_RATE
                    if since_loop > restart:
                        break
        if restart is not None:
            if finishes:
                slam.finish()
            slam.save(Path(folder, "map.cbknn"))
            slam.load(Path(folder, "map.cbknn"))
            results += map(slam.process, coming)
        slam.finish()
    views = drive.ground_truth.poses[::20]
    errors = [slam.render(T).color.numpy() - scene.view(camera, T).rgb / 255 for T in views]
    return Outcome(slam, results, drive.ground_truth).figures() | {
        "false_loops_closed": sum(closed),
        "switched_off": sum(not loop.on and loop.jump > 5 for loop in slam.snapshot().loops),
        "worst_keyframe_cm": _worst_keyframe_cm(slam, drive.ground_truth),
        "psnr": -10 * np.log10(np.mean(np.square(errors))),
        "stray_share": _stray_share(slam, scene),
    }


def _room_with_shelves(shift: tuple[float, float]) -> Scene:
    """They stand against a plain east wall, until they are moved by these metres in x and y."""
    room = [box for box in rooms.furnished(0, []) if box.seed % 1000 < 14 or box.low[0] < 2]
    plain = paint.plain((225, 222, 214))
    room = [replace(box, paint=plain) if 2 <= box.seed % 1000 < 5 else box for box in room]
    shelves = furniture.seeded(furniture.bookcase(2.0, 5), 7)
    return Scene(room + furniture.placed(shelves, 2.9 + shift[0], shift[1], 1))


def map_before_the_move(saved: Path, config: Config, camera: Camera) -> None:
    route = [(0, 0), (1.5, 0), 360, (-1, 0), 180]
    drive = Drive(_room_with_shelves((0, 0)), route, TALL_ROBOT, camera=camera)
    run(camera, frames_of(drive), drive.ground_truth, config).slam.save(saved)


def moved_shelves(
    saved: Path,
    shift: tuple[float, float],
    config: Config,
    camera: Camera,
    facing: bool = True,
    localises: bool = False,
) -> Figures:
    """A robot wakes in `map_before_the_move`, `facing` the shelves. Or it wakes elsewhere, and then
    drives up to them."""
    route = [(0.8, 0.3), (0.9, 0.3), 360] if facing else [(0.5, 0), (0, 0), (1.7, 0), 20, -40, 200]
    drive = Drive(_room_with_shelves(shift), route, TALL_ROBOT, camera=camera, seed=1)
    outcome = run(
        camera,
        frames_of(drive),
        drive.ground_truth,
        config,
        localising(saved) if localises else lambda slam: slam.load(saved),
    )
    wrong = outcome.distances > np.maximum(0.1, 3 * outcome.sigmas)
    return outcome.figures() | {
        "misled": np.sum(outcome.tracking & wrong),
        "first_tracking": outcome.tracking[0],
        "share_tracking": outcome.tracking.mean(),
        "first_sigma_cm": 100 * outcome.sigmas[0],
        "last_sigma_cm": 100 * outcome.sigmas[-1],
        "worst_keyframe_cm": _worst_keyframe_cm(outcome.slam, drive.ground_truth, new_only=True),
    }


def _worst_keyframe_cm(slam: Slam, truth: Trajectory, new_only: bool = False) -> float:
    """With `new_only`, of those that were added since the map was loaded."""
    snapshot = slam.snapshot()
    ids = [id for id in snapshot.ids() if id >= snapshot.loaded_nodes * new_only]
    frames = np.searchsorted(truth.stamps, [snapshot.keyframes[id].stamp for id in ids])
    errors = (truth.poses[frames] - snapshot.poses[ids])[:, :3, 3]
    return 100 * float(np.linalg.norm(errors, axis=1).max(initial=0))


def _stray_share(slam: Slam, scene: Scene) -> float:
    return float(np.mean(np.abs(scene.distance(slam.gaussians().means.numpy()[::5])) > 0.15))


_PERSON_DISTANCE = 0.6
_CLOTHES = paint.patchwork(np.random.default_rng(0), 540, 360)
WALKS: dict[str, tuple[float, Callable[[float, float, float], float]]] = {
    "crossing": (0.5, lambda t, start, _: start + 0.3 * t),
    "keeping pace": (
        0.6,
        lambda t, start, width: (
            min(start + 0.8 * t, start + width + 0.02) + 0.8 * max(t - 4, 0) + 0.02 * np.sin(3 * t)
        ),
    ),
}
"""The share of the view that a person fills, and their place across it at a time."""


def with_person(frames: list[Frame], camera: Camera, walk: str, first: int) -> Iterator[Frame]:
    """Painted in from the frame `first` on, 0.6 m before the camera."""
    (share, place), view = WALKS[walk], camera.width / camera.fx * _PERSON_DISTANCE
    v, u = np.mgrid[: camera.height, : camera.width]
    rays = camera.backproject(u, v, np.full(u.shape, _PERSON_DISTANCE)).astype(np.float32)
    yield from frames[:first]
    for frame in frames[first:]:
        middle = place(frame.stamp - frames[first].stamp, -view * (1 + share) / 2, share * view)
        x, y = rays[..., 0] - np.float32(middle), rays[..., 1]
        across = 2 * x / (share * view)
        depth = _PERSON_DISTANCE - 0.08 * np.sqrt((1 - across**2).clip(0)) + 0.01 * np.sin(25 * y)
        colour, hidden = (
            cv2.remap(_CLOTHES, 270 + 500 * x, 180 + 500 * y, cv2.INTER_LINEAR),
            np.abs(across) < 1,
        )
        yield replace(
            frame,
            rgb=np.where(hidden[..., None], colour, frame.rgb),
            depth=np.where(hidden, depth, frame.depth).astype(np.float32),
        )


def person(frames: list[Frame], camera: Camera, first: int, config: Config) -> dict[str, Figures]:
    """Each walk against the same run with nobody there."""
    start = Trajectory(np.zeros(1), np.eye(4)[None])
    clean = run(camera, frames, start, config)
    room, figures = cKDTree(clean.slam.gaussians().means.numpy()), {}
    for walk in WALKS:
        outcome = run(
            camera, with_person(frames, camera, walk, first), posed(clean.results), config
        )
        apart = room.query(outcome.slam.gaussians().means.numpy())[0]
        figures[walk] = {
            "worst_tracking_cm": 100 * outcome.distances[outcome.tracking].max(),
            "worst_cm": 100 * np.nanmax(outcome.distances),
            "end_cm": 100 * outcome.distances[-1],
            "share_posed": np.isfinite(outcome.distances).mean(),
            "share_tracking": outcome.tracking.mean(),
            "ghost_share": np.mean(apart > 0.1),
        }
    return figures


def with_repeated_stamps(frames: list[Frame]) -> list[Frame]:
    """Every third frame has the stamps of the one before."""
    return [
        replace(f, stamp=frames[n - 1].stamp, depth_stamp=frames[n - 1].depth_stamp)
        if n % 3 == 2
        else f
        for n, f in enumerate(frames)
    ]
