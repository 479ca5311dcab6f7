"""The lens in a calibration file. Each field that looks like part of one is used or refused."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from cbknn_slam_core.io.lenses.models import (
    FISHEYE,
    FISHEYE_TERMS,
    RATIONAL,
    STANDARD,
    STANDARD_TERMS,
    UnusableLens,
    checked_model,
    known_model,
    plain,
    unusable_model,
)

TERM_LIST = re.compile(
    "d|kc|coeffs?|coefficients|(lens|camera|colou?r|rgb)?dist(o|ortion)?"
    "(coeff?s?|coefficients?|params|parameters|vector|matrix)?"
)
"""All these expressions match names that are `plain`."""
_TERM = re.compile(r"[kpsdb]\d\d?|s[xy]\d|tau[xy]|cod[xy]|xi|omega")
_PARTIAL_LISTS = {"radialdistortion": ("k1", "k2", "k3"), "tangentialdistortion": ("p1", "p2")}
_LIST_LENGTHS = (1, 2, 4, 5, 8, 12, 14)
"""OpenCV's. Three, six or seven terms are in an order that the list does not tell."""
_OTHER_LENS_FIELD = re.compile("(?<!un)distort|distcoef|radial|tangential|prism")
_LENS_MODEL = re.compile("(dist(ortion)?|lens)(model|type)")
_CAMERA_MODEL = re.compile("(camera|projection)?(model|type|modeltype)|projection|lens")
"""These may also name a product, such as D435."""
_NO_PINHOLE = re.compile(
    "omni.*|.*(fisheye|spher|equirect|panoram|cylind|ortho|ftheta|scaramuzza|unified).*|mei|e?ucm|ds"
)
_OTHER_MODEL = re.compile(
    r"\d|none|fov|atan|distortion.*|.*(division|poly|prism|kannala|equi|fish|stereographic|t26[15]).*"
)
"""Unlike a product's name, these say that the terms are not OpenCV's. The T265 is a fisheye."""
_REMARK = re.compile(".*(removed|corrected|applied|enabled|notes?|comments?|source)")
_NO_NUMBER = ("none", "null", "~", "true", "false", "yes", "no", "on", "off")
_OWN_SECTION = re.compile(
    "(camera|cam|colou?r|rgb|lens|optics|opencv|projection|calib(ration)?|intrinsics?"
    "|param(eter)?s|info|results?|data|model)+"
)
_OTHER_CAMERA = re.compile("^(ir|infra|right)|depth")
_FISHEYE_FLAG = re.compile("(is|use)?fisheye(model)?")


def is_lens_field(name: str) -> bool:
    kinds = TERM_LIST, _TERM, _LENS_MODEL, _CAMERA_MODEL, _FISHEYE_FLAG
    name = plain(name)
    return any(kind.fullmatch(name) for kind in kinds) or bool(_OTHER_LENS_FIELD.search(name))


def read_lens(fields: dict[str, Any]) -> tuple[str, tuple[float, ...]]:
    """ROS's name of the model, and the terms in OpenCV's order; none if all are zero."""
    found = list(_lens_fields(fields))
    name = _model_name(found)
    order = FISHEYE_TERMS if known_model(name) == FISHEYE else STANDARD_TERMS
    terms: dict[str, float] = {}
    for field, value in found:
        for term, number in _terms(field, value, order).items():
            if not np.isclose(terms.setdefault(term, number), number, atol=1e-4, equal_nan=True):
                raise UnusableLens(
                    f"{term} is given as {terms[term]:g} and, in {field}, {number:g}"
                )
    if any(terms.values()) and not known_model(name):
        raise unusable_model(name)
    if other := [term for term, number in terms.items() if number and term not in order]:
        raise UnusableLens(
            f"the lens term {other[0]} cannot be used; {name or STANDARD} has {' '.join(order)}"
        )
    if any(
        terms.get(one) and partner not in terms for one, partner in (("p1", "p2"), ("p2", "p1"))
    ):
        raise UnusableLens("one of the lens terms p1 and p2 is missing")
    alone = terms.get("k4") and not terms.keys() & {"k5", "k6"}
    if alone and known_model(name) == STANDARD:
        raise UnusableLens(
            "the lens term k4 stands without k5 and k6, so its meaning is unclear; "
            f"add a distortion_model of {FISHEYE} or {RATIONAL}, if it is either"
        )
    count = max((n + 1 for n, term in enumerate(order) if term in terms), default=0)
    listed = [terms.get(term, 0.0) for term in order[: max(count, 5 if count != 4 else 4)]]
    return checked_model(name, listed), tuple(listed) if any(listed) else ()


def _lens_fields(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Those of a section such as `distortion:` or `calibration:` too, but not another camera's."""
    for name, value in fields.items():
        if _OTHER_CAMERA.search(plain(name)) or _REMARK.fullmatch(plain(name)):
            continue
        if not isinstance(value, dict) or "data" in value:
            if is_lens_field(name):
                yield name, value["data"] if isinstance(value, dict) else value
        elif _OWN_SECTION.fullmatch(plain(name)):
            if value.get("fx") in (None, fields.get("fx")):
                named = {"lens": value["name"]} if plain(name) == "lens" and "name" in value else {}
                yield from _lens_fields(named | value)
        elif is_lens_field(name):
            yield from _lens_fields({_within(key): each for key, each in value.items()})
        elif _holds_only_a_lens(value):
            raise UnusableLens(
                f"the lens terms under {str(name)[:40]!r} may be another camera's; "
                "put them beside fx, or delete them"
            )


def _holds_only_a_lens(section: dict[str, Any]) -> bool:
    names = {plain(name) for name in section}
    lens = names >= {"k1", "k2"} or any(x[:4] == "dist" and TERM_LIST.fullmatch(x) for x in names)
    camera = names & {"fx", "k", "cameramatrix", "intrinsicmatrix", "intrinsics"}
    return lens and not camera and bool(read_lens(section)[1])


def _within(name: str) -> str:
    """Whatever a lens's own section holds is about the lens."""
    if plain(name) in ("model", "type", "name"):
        return "distortion_model"
    return name if is_lens_field(name) else f"distortion.{name}"


def _model_name(found: list[tuple[str, Any]]) -> str:
    """Kalibr calls a fisheye's camera a pinhole, so the lens's own model counts first."""
    lens, camera = (
        [
            str(v)
            for n, v in found
            if kind.fullmatch(plain(n)) and isinstance(v, str | int) and v != ""
        ]
        for kind in (_LENS_MODEL, _CAMERA_MODEL)
    )
    for name in lens + camera:
        if not known_model(name) and _NO_PINHOLE.fullmatch(plain(name)):
            raise unusable_model(name)
    camera = [name for name in camera if known_model(name) or _OTHER_MODEL.fullmatch(plain(name))]
    flags = [value for name, value in found if _FISHEYE_FLAG.fullmatch(plain(name))]
    camera += [FISHEYE for value in flags if plain(value) in ("1", "true", "yes")]
    camera.sort(key=lambda name: (known_model(name) != FISHEYE, not known_model(name)))
    if lens and camera and known_model(lens[0]) != FISHEYE == known_model(camera[0]):
        raise UnusableLens(f"its lens is given both as {lens[0][:40]!r} and as {camera[0][:40]!r}")
    return next(iter(lens + camera), "")


def _terms(field: str, value: Any, order: tuple[str, ...]) -> dict[str, float]:
    name = plain(field)
    if any(kind.fullmatch(name) for kind in (_LENS_MODEL, _CAMERA_MODEL, _FISHEYE_FLAG)):
        return {}
    if _TERM.fullmatch(name) and isinstance(value, list) and np.size(value) > 1:
        return {}  # a matrix of a stereo pair, such as K1 or P2
    numbers = _numbers(field, value, strict=bool(_TERM.fullmatch(name)))
    if _TERM.fullmatch(name):
        # TUM numbers the terms from d0.
        numbered = {f"d{n}": term for n, term in enumerate(order)}
        return {numbered.get(name, name): numbers[0]}
    if not any(numbers):
        return {}
    if len(numbers) <= len(_PARTIAL_LISTS.get(name, ())):
        return dict(zip(_PARTIAL_LISTS[name], numbers, strict=False))
    if not TERM_LIST.fullmatch(name):
        raise UnusableLens(
            f"the lens term {field[:40]!r} cannot be used; list the terms in OpenCV's order, "
            "as distortion_coefficients"
        )
    if any(numbers[len(order) :]) or (
        order == STANDARD_TERMS and len(numbers) not in _LIST_LENGTHS
    ):
        raise UnusableLens(
            f"{field} has {len(numbers)} terms, where OpenCV has 4, 5, 8, 12 or 14, and its "
            "fisheye 4; give each by its name"
        )
    return dict(zip(order, numbers, strict=False))


def _numbers(field: str, value: Any, strict: bool) -> list[float]:
    """Unless `strict`, a word such as `none` or `false` holds no numbers."""
    words = re.findall(r"[^\s,;\[\]()'\"]+", str(value))
    if not strict and all(word.lower() in _NO_NUMBER for word in words):
        return []
    if not strict or len(words) == 1:
        with suppress(ValueError):
            return [float(word) for word in words]
    raise UnusableLens(f"the lens term {field[:40]} cannot be read from {str(value)[:60]!r}")
