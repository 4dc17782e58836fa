"""Kubernetes' rules for selectors, taints and quantities. Each takes its objects as a manifest has them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ._views import Node
from ._world import feature

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_QUANTITY = re.compile(r"\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?", re.ASCII)


def _accepts(requirement: Mapping[str, Any], value: str | None) -> bool:
    values = requirement.get("values") or []
    match requirement["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        (bound,) = values
        excess = int(value or "") - int(bound)
    except ValueError:
        return False
    return {"Gt": excess > 0, "Lt": excess < 0}.get(requirement["operator"], False)


def matches_labels(selector: Mapping[str, Any] | None, labels: Mapping[str, str] | None) -> bool:
    """An empty label selector matches everything, and an absent one nothing."""
    if selector is None:
        return False
    labels = labels or {}
    has_labels = all(labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items())
    return has_labels and all(_accepts(it, labels.get(it["key"])) for it in selector.get("matchExpressions") or [])


def matches_node(selector: Mapping[str, Any] | None, node: Node) -> bool:
    """Whether any of the nodeSelectorTerms matches. Reads node:metadata.labels and node:metadata.name."""
    for term in (selector or {}).get("nodeSelectorTerms") or []:
        met = [_accepts(it, node.label(it["key"])) for it in term.get("matchExpressions") or []]
        met += [_accepts(it, node.name) for it in term.get("matchFields") or []]
        if met and all(met):
            return True
    return False


def _tolerates(operator: str, tolerated: str, value: str) -> bool:
    if operator == "Equal":
        return tolerated == value
    if operator not in ("Gt", "Lt"):
        return operator == "Exists"
    if not _PLAIN_INTEGER.fullmatch(tolerated) or not _PLAIN_INTEGER.fullmatch(value):
        return False
    requirement = {"operator": operator, "values": [tolerated]}
    return feature("TaintTolerationComparisonOperators") and _accepts(requirement, value)


def is_tolerated(taint: Mapping[str, str], tolerations: Iterable[Mapping[str, Any]] | None) -> bool:
    """Whether any of the tolerations matches the taint."""
    for it in tolerations or []:
        is_for_it = all(it.get(key) in (None, "", taint[key]) for key in ("key", "effect"))
        if is_for_it and _tolerates(it.get("operator") or "Equal", it.get("value", ""), taint.get("value", "")):
            return True
    return False


def repels(taint: Mapping[str, str], tolerations: Iterable[Mapping[str, Any]] | None) -> bool:
    """Whether the taint keeps off a pod with these tolerations, as opposed to discouraging it."""
    return taint["effect"] != "PreferNoSchedule" and not is_tolerated(taint, tolerations)


def parse_quantity(text: str) -> float | None:
    """Reads an amount such as "500m", "1.5Gi" or "2e3". None unless it is well formed, finite and not negative."""
    parts = _QUANTITY.fullmatch(text.strip())
    if not parts:
        return None
    number, binary, decimal, exponent = parts.groups()
    if decimal:
        exponent = 3 * "num kMGTPE".index(decimal) - 9
    value = float(f"{number}e{exponent or 0}") * 1024.0 ** " KMGTPE".index(binary or " ")
    return value if math.isfinite(value) else None
