"""Settings and calibration files: YAML, and JSON, which is a part of it."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.text_file import read_text

MAX_YAML_BYTES = 256 * 1024
MAX_JSON_BYTES = 64 * 2**20
MAX_NESTING = 16


class _Loader(yaml.BaseLoader):
    """Leaves every value as text for its reader to convert, and refuses what would be lost."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(None, None, f"{key!r} is given twice", node.start_mark)
        return super().construct_mapping(node, deep)

    def fetch_alias(self) -> None:
        # A few lines of aliases can stand for gigabytes.
        raise yaml.MarkedYAMLError(None, None, "aliases are not supported", self.get_mark())

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_NESTING:
            raise yaml.MarkedYAMLError(None, None, "nested too deeply", self.get_mark())
        super().fetch_more_tokens()


def read_mapping(path: Path) -> dict[str, Any]:
    """The file's names and values. Values are text, or lists or mappings of text."""
    text = _as_yaml(read_text(path, MAX_YAML_BYTES))
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise InputError(f"{path} holds characters that are not text") from None
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents; keep one")
    if documents and not isinstance(documents[0], dict):
        raise InputError(f"{path}: expected lines of 'name: value'")
    return documents[0] if documents else {}


def read_json(path: Path) -> dict[str, Any]:
    """What a program wrote, which may be long: it may hold a line for each frame."""
    text = read_text(path, MAX_JSON_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected names and values")
    return content


def _as_yaml(text: str) -> str:
    """Without what people write and YAML forbids. A tab is one step of the file's indentation."""
    text = "\n".join(text.replace("\xa0", " ").splitlines())
    step = min(map(len, re.findall(r"(?m)^ +(?=[^\s#])", text)), default=2)
    text = text.expandtabs(min(step, 8))
    if text.startswith(
        "%YAML:"
    ):  # OpenCV needs no space after a name, and ORB-SLAM's files lack one
        text = re.sub(r"(?m)^([\w.]+):(?=\S)", r"\1: ", text)
    return re.sub(r"(?m)^%YAML:.*|(?:^| )//.*", "", text)  # OpenCV's heading; JSON comments
