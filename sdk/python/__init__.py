"""Write Berth scheduler plugins in Python: subclass `Plugin` in plugin.py, and decorate it with `register`."""

from ._config import configure
from ._plugin import (
    SKIP,
    ObjectRef,
    Only,
    Plugin,
    PreFiltered,
    Rejection,
    Reservation,
    Skip,
    Wait,
    Write,
    register,
    stretch,
)
from ._views import Node, Pod, Selection, all_nodes, find_objects, get_object, log, now, random

__all__ = [
    "SKIP",
    "Node",
    "ObjectRef",
    "Only",
    "Plugin",
    "Pod",
    "PreFiltered",
    "Rejection",
    "Reservation",
    "Selection",
    "Skip",
    "Wait",
    "Write",
    "all_nodes",
    "configure",
    "find_objects",
    "get_object",
    "log",
    "now",
    "random",
    "register",
    "stretch",
]
