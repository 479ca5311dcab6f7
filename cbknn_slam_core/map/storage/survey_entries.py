"""A keyframe's survey in the map file."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import zip_longest

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.images import image_codec
from cbknn_slam_core.map.storage.entry_reader import EntryReader, camera_of
from cbknn_slam_core.map.storage.map_manifest import GlanceRecord, Plane, SurveyRecord
from cbknn_slam_core.map.survey import BLIND, MAX_TRAIL, REACH, STEP, Glance, Survey

_MOST_PIXELS = 2**16


def survey_entries(
    id: int, old: Survey | None, new: Survey | None
) -> Iterator[tuple[str, bytes | None]]:
    """What brings the file from the old survey to the new. None removes an entry."""
    if old is new:
        return
    yield f"{id}/survey.json", _record(new).model_dump_json().encode() if new else None
    yield f"{id}/trail.f64", new.trail.tobytes() if new else None
    glances = (survey.glances if survey else () for survey in (old, new))
    for n, (before, glance) in enumerate(zip_longest(*glances)):
        if glance is not before:
            png = image_codec.encode_png(glance.millimetres) if glance else None
            yield f"{id}/glance_{n}.png", png


def read_survey(entries: EntryReader, id: int) -> Survey:
    record = SurveyRecord.model_validate_json(entries.read(f"{id}/survey.json"))
    rows = entries.array(f"{id}/trail.f64", "<f8", -1, 7)
    glances = tuple(
        _glance(entries, f"{id}/glance_{n}.png", each) for n, each in enumerate(record.glances)
    )
    places = np.vstack([rows[:, :3], rows[:, 3:6], *(g.T_keyframe_camera[:3, 3] for g in glances)])
    if len(rows) > MAX_TRAIL or np.abs(places).max(initial=0) > REACH:
        raise ValueError(f"the survey of keyframe {id} is too long, or too far from it")
    if not ((rows[:, 6] >= BLIND) & (rows[:, 6] < 2**30)).all():
        raise ValueError(f"the trail of keyframe {id} has an order that is out of range")
    return Survey(record.order, _plane(record.floor), glances, rows.view(STEP)[:, 0])


def _record(survey: Survey) -> SurveyRecord:
    glances = [
        GlanceRecord(
            order=glance.order,
            floor=_listed(glance.floor),
            camera=astuple(glance.camera),
            pose=glance.T_keyframe_camera.ravel().tolist(),
        )
        for glance in survey.glances
    ]
    return SurveyRecord(order=survey.order, floor=_listed(survey.floor), glances=glances)


def _glance(entries: EntryReader, name: str, record: GlanceRecord) -> Glance:
    camera, depth = camera_of(record.camera), image_codec.decode_unchanged(entries.read(name))
    if depth.size > _MOST_PIXELS:
        raise ValueError(f"{name} is past the limit of {_MOST_PIXELS} pixels")
    if depth.shape != (camera.height, camera.width) or depth.dtype != np.uint16:
        raise ValueError(f"{name} is not a depth image of its camera's size")
    pose = se3.checked(np.reshape(record.pose, (4, 4)))
    return Glance(record.order, depth, camera, pose, _plane(record.floor))


def _listed(plane: np.ndarray | None) -> Plane | None:
    return None if plane is None else (plane[0], plane[1], plane[2], plane[3])


def _plane(values: Plane | None) -> np.ndarray | None:
    if values is not None and abs(np.linalg.norm(values[:3]) - 1) > 1e-3:
        raise ValueError("a floor's normal is not of unit length")
    return None if values is None else np.array(values)
