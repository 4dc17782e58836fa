"""Builds a dataclass from JSON, checked against its annotations."""

import dataclasses
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def configure(plugin: type[T], config: Mapping[str, object]) -> T:
    """Builds a plugin as Berth does. The key of a field `max_load` is `maxLoad`."""
    return _record(plugin, config, "")


def _record(kind: type[T], value: Mapping[str, object], prefix: str) -> T:
    declared = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    fields = {re.sub("_(.)", lambda found: found[1].upper(), it.name): it for it in declared if it.init}
    for key in value.keys() - fields.keys():
        expected = ", ".join(f"`{key}`" for key in fields)
        raise ValueError(f"unknown field `{key}`, expected one of {expected}")
    for key, field in fields.items():
        if key not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"missing field `{prefix}{key}`")
    hints = typing.get_type_hints(kind)
    names = {key: fields[key].name for key in value}
    return kind(**{name: _decode(hints[name], value[key], prefix + key) for key, name in names.items()})


def _decode(kind: Any, value: object, path: str) -> object:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind is Any or kind is object:
        return value
    if origin in (types.UnionType, typing.Union):
        for choice in arguments:
            try:
                return _decode(choice, value, path)
            except TypeError:
                continue
    elif origin is typing.Literal:
        if value in arguments:
            return value
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, path + ".")
    elif origin is list and isinstance(value, list):
        return [_decode((*arguments, Any)[0], item, f"{path}[{i}]") for i, item in enumerate(value)]
    elif origin is dict and isinstance(value, dict):
        return {key: _decode((Any, *arguments)[-1], item, f"{path}.{key}") for key, item in value.items()}
    elif type(value) is kind:
        return value
    elif kind is float and type(value) is int:
        return float(value)
    raise TypeError(f"{path}: expected {kind.__name__ if type(kind) is type else kind}, and found {value!r}")
