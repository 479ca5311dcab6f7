"""An argument parser that drops nothing: by itself, argparse keeps only a flag's last value."""

import argparse
from typing import Any

_GIVEN = "_flags_given"


class Parser(argparse.ArgumentParser):
    """Refuses a flag that is given twice with different values, unless it collects them."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name in None, "store":
            self.register("action", name, _StoreOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, rest = super().parse_known_args(args, namespace)
        vars(parsed).pop(_GIVEN, None)
        return parsed, rest


class _StoreOnce(argparse.Action):
    def __call__(self, _: Any, namespace: argparse.Namespace, value: Any, flag: Any = None) -> None:
        given = vars(namespace).setdefault(_GIVEN, {})
        if (earlier := given.setdefault(self.dest, value)) != value:
            raise argparse.ArgumentError(self, f"given twice, as {earlier} and {value}; keep one")
        setattr(namespace, self.dest, value)
