"""Follows the mirrors of one map. They are worked out from its keyframes, so none is saved."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.survey import BLIND
from cbknn_slam_core.navigation.evidence import Evidence, View
from cbknn_slam_core.navigation.mirrors import thresholds as limit
from cbknn_slam_core.navigation.mirrors.glass import Glass
from cbknn_slam_core.navigation.mirrors.outline import Figure, Outline
from cbknn_slam_core.navigation.mirrors.own_image import Meeting, same_mirror
from cbknn_slam_core.navigation.mirrors.search import Search, picture_of
from cbknn_slam_core.navigation.mirrors.sighting import Sighting, evidence_of
from cbknn_slam_core.navigation.mirrors.thresholds import LEAST_EVIDENCE, REACH, WIDTH
from cbknn_slam_core.navigation.thresholds import STALE_SHIFT

_LONGEST_MOVE = 1.0
"""Metres between two places in turn, up to which the camera went straight from one to the other."""
_APPROACH = 2.0
"""Metres around a keyframe within which the views may have shown the robot in the same mirror."""
_BETTER = 1.25
"""Times the evidence for a mirror's plane that another needs, to replace it."""


class MirrorFinder:
    def __init__(self, resolution: float) -> None:
        self._resolution = resolution
        self._evidence: Mapping[int, Evidence] = {}
        self._poses = np.zeros((0, 4, 4))
        self._figures: WeakKeyDictionary[View, list[Figure]] = WeakKeyDictionary()
        self._gaps: dict[int, list[np.ndarray]] = {}
        """Of each keyframe that has been searched."""
        self._pictures: dict[int, Any] = {}
        """Those of the last search, most of which the next one needs."""
        self._mirrors: dict[Sighting, Glass] = {}

    @property
    def mirrors(self) -> list[Glass]:
        return list(self._mirrors.values())

    def update(
        self, evidence: Mapping[int, Evidence], poses: np.ndarray, changed: Sequence[int]
    ) -> set[Glass]:
        """The mirrors that have come, gone or changed, in their old and new states. `poses` are by
        id, and NaN where there is no evidence."""
        self._evidence, self._poses, before = evidence, poses, set(self.mirrors)
        ids = sorted(id for id in changed if id in evidence)
        for sighting in self._mirrors:
            if sighting.anchor in ids:
                sighting.follow(poses[sighting.anchor])
        for id in ids:
            self._look_from(id)
        for sighting, glass in list(self._mirrors.items()):
            if sighting.anchor in ids or (glass.distance(poses[ids, :2, 3]) < REACH).any():
                self._review(sighting)
        return before ^ set(self.mirrors)

    def _look_from(self, id: int) -> None:
        """A keyframe is searched once. A later view from near it can only show the robot."""
        views = self._evidence[id].views
        new = [view for view in views if view not in self._figures]
        for view in new:
            outline = Outline(view)
            self._figures[view] = list(outline.figures())
            if view is views[0] and id not in self._gaps:
                self._gaps[id] = list(outline.gaps())
                self._look_for_patterns(id)
        if meetings := self._meetings(new):
            others = self._meetings(self._views(self._near(self._at(id), _APPROACH)))
            glass, places = max((same_mirror(x, others) for x in meetings), key=lambda x: x[1])
            if places > 1:
                self._consider(glass, id, self._search(id), places)

    def _look_for_patterns(self, id: int) -> None:
        search = self._search(id)
        for sighting, glass in self._mirrors.items():
            if glass.distance(self._poses[id, :2, 3]) < REACH:
                sighting.count(search.comparisons(sighting.glass, False))
        for glass in search.planes([hint for each in self._pictures for hint in self._hints(each)]):
            self._consider(glass, id, search, 0)

    def _hints(self, id: int) -> Iterator[Glass]:
        """The rough planes of a keyframe's gaps and figures."""
        for posts in self._gaps.get(id, ()):
            yield Glass.between(*se3.transform(self._poses[id], posts)[:, :2])
        yield from (meeting.glass for meeting in self._meetings(self._evidence[id].views))

    def _meetings(self, views: list[View]) -> list[Meeting]:
        return [
            Meeting.of(figure, view.T_world_camera, view.base)
            for view in views
            if view.base is not None
            for figure in self._figures.get(view, ())
        ]

    def _search(self, id: int) -> Search:
        """With earlier keyframes only, so that a loaded map is searched as it was when it grew."""
        poses = self._poses[:id]
        distances = self._at(id).distance(poses[:, :2, 3])
        near = np.flatnonzero(distances < REACH)
        latest, near = near[-limit.PREDECESSORS :], near[np.argsort(distances[near], kind="stable")]
        turns = np.arctan2(poses[near, 1, 2], poses[near, 0, 2]) / (2 * np.pi)
        firsts = np.unique(np.rint(turns * limit.HEADINGS) % limit.HEADINGS, return_index=True)[1]
        ids = [id, *np.union1d(latest, near[firsts]).tolist()]
        self._pictures = {
            each: self._pictures.get(each) or picture_of(self._evidence[each]) for each in ids
        }
        eye_height = self._evidence[id].views[0].plane[3]
        return Search(list(self._pictures.values()), self._poses[ids], eye_height)

    def _consider(self, glass: Glass, id: int, search: Search, places: int) -> None:
        """`places` counts the distances at which the robot has seen itself in that plane."""
        found = search.comparisons(glass, False)
        if evidence_of(found, places, glass.spanning(-WIDTH[0], WIDTH[0])) < LEAST_EVIDENCE / 4:
            return  # most planes end here, at little cost
        sighting = Sighting(glass, id, self._poses[id])
        sighting.count(found)
        opening, framed = sighting.opening(self._views(self._near(glass)))
        places += framed and places > 1
        found = search.comparisons(glass, True)
        sighting.evidence = evidence_of(found, places, opening)
        same = [each for each, known in self._mirrors.items() if known.holds(glass)]
        if sighting.evidence >= max([LEAST_EVIDENCE, *(_BETTER * each.evidence for each in same)]):
            self._review(sighting)
            for each in same if sighting in self._mirrors else ():
                del self._mirrors[each]

    def _review(self, sighting: Sighting) -> None:
        known = self._mirrors.get(sighting)
        ids = self._near(known or sighting.glass)
        glass = sighting.mirror(self._views(ids), self._ways(ids))
        if glass is None:
            self._mirrors.pop(sighting, None)
        elif known is None or np.abs(glass.ends - known.ends).max() > STALE_SHIFT:
            self._mirrors[sighting] = glass

    def _at(self, id: int) -> Glass:
        return Glass(self._poses[id, :2, 3], 0)

    def _near(self, glass: Glass, reach: float = REACH) -> list[int]:
        return np.flatnonzero(glass.distance(self._poses[:, :2, 3]) < reach).tolist()

    def _views(self, ids: list[int]) -> list[View]:
        return [view for id in ids for view in self._evidence[id].views]

    def _ways(self, ids: list[int]) -> np.ndarray:
        """(N, 2, 2): the camera's moves from one view, or one step of the trail, to the next."""
        scale = self._resolution, self._resolution, 1
        seen = [np.r_[view.T_world_camera[:2, 3], view.order] for view in self._views(ids)]
        driven = [self._evidence[id].trail[:, 2:] * scale for id in ids]
        steps = np.vstack([np.zeros((0, 3)), *seen, *driven])
        steps = steps[steps[:, 2] != BLIND]  # these have no order
        places = steps[np.argsort(steps[:, 2], kind="stable"), :2]
        ways = np.stack([places[:-1], places[1:]], 1)
        return ways[np.linalg.norm(ways[:, 1] - ways[:, 0], axis=1) < _LONGEST_MOVE]
