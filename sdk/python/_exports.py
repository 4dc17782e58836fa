"""Connects plugin.py to the bindings that componentize-py generates from the WIT."""

import functools
import importlib
import io
import json
import logging
import sys
import traceback
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import filter as wit_filter
from wit_world.exports import pre_filter as wit_pre_filter
from wit_world.exports import reserve as wit_reserve
from wit_world.exports import victims as wit_victims
from wit_world.imports import host, nodes, objects, pod, pods, types

from . import _host
from ._config import configure
from ._plugin import SKIP, TRANSIENT, Only, Plugin, Rejection, registered
from ._views import Pod, batch_of

P = ParamSpec("P")
T = TypeVar("T")
_POINTS = (
    "queue_sort",
    "pre_enqueue",
    "pre_filter",
    "filter",
    "victims",
    "post_filter",
    "pre_score",
    "score",
    "normalize",
    "reserve",
    "unreserve",
    "post_bind",
)
_SCOPES = (types.Scope.BATCH, types.Scope.CLUSTER)
# With this many nodes and distinct values, one call for all texts is cheaper than one for each.
_MANY_NODES = 256
_MANY_VALUES = 64


class _Imports:
    pod_field = staticmethod(pod.field)
    node_count = staticmethod(nodes.count)
    requested = staticmethod(pods.requested)
    nominated = staticmethod(pods.nominated)
    other_pod_field = staticmethod(pods.field)
    get_object = staticmethod(objects.get)
    write = staticmethod(objects.write)
    now = staticmethod(host.now)
    random = staticmethod(host.random)
    feature = staticmethod(host.feature)

    def integers(self, column: str, whole: bool) -> list[int]:
        return nodes.integers(column, _SCOPES[whole])

    def texts(self, column: str, whole: bool) -> list[str | None]:
        ids = nodes.values(column, _SCOPES[whole])
        texts: dict[int, str] = {}
        if len(ids) >= _MANY_NODES and max(ids) >= _MANY_VALUES:
            texts = {it: text for it, text in enumerate(nodes.all_texts(column).split("\0")) if text}
        texts.update({it: nodes.text(column, it) for it in set(ids).difference(texts) if it})
        return list(map(texts.get, ids))

    def count_pods(self, selection: str, whole: bool) -> list[int]:
        return pods.count(selection, _SCOPES[whole])

    def terms(self) -> list[_host.PlacedTerm]:
        terms = pods.terms_selecting_pod()
        return [_host.PlacedTerm(it.anti, it.required, it.weight, it.topology_key, it.nodes) for it in terms]

    def find_objects(self, kind: str, matching: Mapping[str, str], select: str) -> str:
        return objects.find(kind, list(matching.items()), select)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # logging's levels are ten apart, and start at 10.
        host.log(host.Level(min(max(record.levelno // 10 - 1, 0), 3)), record.getMessage())


for _stream in (sys.stdout, sys.stderr):
    if isinstance(_stream, io.TextIOWrapper):
        _stream.reconfigure(line_buffering=True)
# This runs at build time, when there is no host to log to yet.
importlib.import_module("plugin")
if len(registered) != 1:
    raise RuntimeError("plugin.py must have one class with @berth.register")
_host.current = _Imports()
logging.root.addHandler(_Handler())
_plugin: Plugin


def _reported(call: Callable[P, T]) -> Callable[P, T]:
    """Makes an exception the call's error. Uncaught, it would be a trap with no message."""

    @functools.wraps(call)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            frames = ((frame.f_globals["__name__"], line) for frame, line in traceback.walk_tb(error.__traceback__))
            places = [f" ({module}.py:{line})" for module, line in frames if module == "plugin"]
            raise Err(f"{type(error).__name__}: {error}{places[-1] if places else ''}") from None

    return guarded


def _lowered(rejection: object) -> types.Rejection:
    if not isinstance(rejection, Rejection):
        raise TypeError(f"expected a berth.Rejection, and the plugin returned {rejection!r}")
    return types.Rejection([str(rejection.reason)], not rejection.unresolvable, _millis(rejection.retry_at))


def _millis(time: datetime | None) -> int | None:
    if time is TRANSIENT:
        return -(2**63)
    return None if time is None else round(time.timestamp() * 1000)


class Implemented(exports.Implemented):
    def implemented(self) -> list[str]:
        # A setting may have the name of a point.
        methods = {name: getattr(registered[0], name) for name in _POINTS}
        own = [name for name, it in methods.items() if callable(it) and it is not getattr(Plugin, name)]
        return ["configure", *(name.replace("_", "-") for name in own)]


class Configure(exports.Configure):
    @_reported
    def configure(self, config: str) -> list[str]:
        global _plugin
        _plugin = configure(registered[0], json.loads(config))
        return list(_plugin.reads())


class PreFilter(exports.PreFilter):
    @_reported
    def pre_filter(self) -> wit_pre_filter.Outcome:
        outcome = _plugin.pre_filter(Pod())
        if outcome is None:
            return wit_pre_filter.Outcome_Proceed()
        if outcome is SKIP:
            return wit_pre_filter.Outcome_Skip()
        if isinstance(outcome, Only):
            return wit_pre_filter.Outcome_Only(list(outcome.names))
        return wit_pre_filter.Outcome_Reject(_lowered(outcome))


class Filter(exports.Filter):
    @_reported
    def filter(self, nodes: list[int]) -> wit_filter.Verdicts:
        pod, judge = Pod(), _plugin.filter
        known: dict[Rejection | None, int] = {None: 0}
        codes = [known.setdefault(judge(pod, node), len(known)) for node in batch_of(len(nodes))]
        return wit_filter.Verdicts(codes, [_lowered(it) for it in known if it is not None])


class PreScore(exports.PreScore):
    @_reported
    def pre_score(self) -> bool:
        return _plugin.pre_score(Pod()) is not SKIP


class Score(exports.Score):
    @_reported
    def score(self, nodes: list[int]) -> list[float]:
        pod, score = Pod(), _plugin.score
        return [float(score(pod, node)) for node in batch_of(len(nodes))]


class Normalize(exports.Normalize):
    @_reported
    def normalize(self, scores: list[float]) -> list[float]:
        return list(map(float, _plugin.normalize(scores)))


class Reserve(exports.Reserve):
    @_reported
    def reserve(self, node: int) -> wit_reserve.Outcome:
        outcome = _plugin.reserve(Pod(), batch_of(1)[0])
        if isinstance(outcome, Rejection):
            return wit_reserve.Outcome_Reject(_lowered(outcome))
        writes = [wit_reserve.Write(wit_reserve.ObjectRef(*it.target), json.dumps(it.patch)) for it in outcome.writes]
        waits = [
            wit_reserve.Wait(
                wit_reserve.ObjectRef(*it.target),
                [wit_reserve.Expectation(*pair) for pair in it.until.items()],
                [wit_reserve.Expectation(*pair) for pair in it.as_long_as.items()],
                min(max(round(it.timeout.total_seconds() * 1000), 0), 2**32 - 1),
            )
            for it in outcome.waits
        ]
        annotations = [(key, str(value)) for key, value in outcome.annotations.items()]
        return wit_reserve.Outcome_Accept(wit_reserve.Reservation(annotations, writes, waits))


class Unreserve(exports.Unreserve):
    @_reported
    def unreserve(self, node: str) -> None:
        _plugin.unreserve(Pod(), node)


class QueueSort(exports.QueueSort):
    @_reported
    def queue_sort(self) -> list[float]:
        return list(map(float, _plugin.queue_sort(Pod())))


class PreEnqueue(exports.PreEnqueue):
    @_reported
    def pre_enqueue(self) -> types.Rejection | None:
        hold = _plugin.pre_enqueue(Pod())
        return None if hold is None else _lowered(hold)


class Victims(exports.Victims):
    @_reported
    def victims(self, node: int, pods: list[int]) -> list[wit_victims.Candidate]:
        answers = _plugin.victims(Pod(), batch_of(1)[0], [Pod(it) for it in pods])
        return [
            wit_victims.Candidate(wit_victims.Eviction(it.eviction.value), float(it.cost), _millis(it.retry_at))
            for it in answers
        ]


class PostFilter(exports.PostFilter):
    @_reported
    def post_filter(self, nodes: list[int]) -> str:
        return str(_plugin.post_filter(Pod(), batch_of(len(nodes))) or "")


class PostBind(exports.PostBind):
    @_reported
    def post_bind(self, node: str) -> None:
        _plugin.post_bind(Pod(), node)
