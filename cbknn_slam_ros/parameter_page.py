"""Prints docs/parameters.md from the settings themselves."""

from typing import Any, get_args

from pydantic.fields import FieldInfo

from cbknn_slam_core.config import settings
from cbknn_slam_ros.control.settings import CORE_DEFAULTS, NodeSettings, limits

_PAGE = """\
# Parameters

Written by `python -m cbknn_slam_ros.parameter_page > docs/parameters.md`.

A bad value stops the node with a line that names it. Give parameters in a file
(`params_file:=`), or as `--ros-args -p name:=value`:

```yaml
/**:
  ros__parameters:
    base_frame: base_link
    depth.max: 4.0
```

`grid.*`, `depth.*`, `localization_only` and `map_path` can be set while the node runs, as in
`ros2 param set /cbknn_slam grid.max_height 0.6`. The grid is then made again from the whole map;
`depth.*` holds from the next frame. A bad value is refused with the reason. The others are
read-only.

## The node

{node}

## The core

The command line takes these too, as `--set name=value`. The defaults are those of the `realtime`
preset. The node differs in {differences}.

{core}
"""


def page() -> str:
    differences = ", ".join(f"`{name}: {value}`" for name, value in CORE_DEFAULTS.items())
    node, core = _table(settings(NodeSettings)), _table(settings())
    return _PAGE.format(node=node, core=core, differences=differences)


def _table(fields: dict[str, FieldInfo]) -> str:
    rows = [
        f"| `{name}` | {_value(field.default)} | {_allowed(field)} | {field.description} |"
        for name, field in fields.items()
    ]
    return "\n".join(["| Name | Default | Allowed | Meaning |", "|---|---|---|---|", *rows])


def _allowed(field: FieldInfo) -> str:
    if bounds := limits(field):
        return f"{bounds[0]} to {bounds[1]}"
    return ", ".join(map(_value, get_args(field.annotation)))


def _value(value: Any) -> str:
    return "none" if value == "" else f"`{str(value).lower()}`"


if __name__ == "__main__":
    print(page(), end="")
