"""The rules of docs/contributing.md's layout."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE, NODE = "cbknn_slam_core", "cbknn_slam_ros"
ROS = re.compile(rf"{NODE}|rclpy|cv_bridge|tf2_ros|\w+_msgs")


def modules(package):
    return sorted((ROOT / package).rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def documented_order():
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    table = page.split(f"| In `{CORE}/` |")[1].split("\n\n")[0]
    cells = " ".join(re.findall(r"^\|([^|]*)\|", table, re.MULTILINE))
    return ["_native", *re.findall(r"`(\w+)(?:/|\.py)`", cells)]


def test_the_core_imports_one_way_and_nothing_of_ros():
    order, wrong = documented_order(), []
    for path in set(modules(CORE)) - {ROOT / CORE / "__init__.py"}:
        own = path.relative_to(ROOT / CORE).parts[0].removesuffix(".py")
        assert own in order, f"docs/contributing.md does not list {own}"
        allowed = order[: order.index(own) + 1]
        for name in imports(path):
            if ROS.fullmatch(name[0]) or (name[0] == CORE and name[1] not in allowed):
                wrong.append(f"{path.relative_to(ROOT)} imports {'.'.join(name)}")
    assert wrong == []


def test_no_folder_holds_more_than_ten_loose_modules():
    loose = Counter(p.parent for p in modules(CORE) + modules(NODE) if p.stem != "__init__")
    assert {folder: count for folder, count in loose.items() if count > 10} == {}
