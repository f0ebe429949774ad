"""Requests and replies. Both are plain JSON, which every host carries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from nbtensor.core.errors import BadRequestError, DataGoneError
from nbtensor.core.log import logger

Json = dict[str, Any]
_MOST_CHILDREN = 4


class Responder(Protocol):
    """The kernel's half of a live view."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""

    def respond(self, method: str, params: Json) -> Json: ...


class Children:
    """Views inside a view. The last few that were asked for are kept."""

    def __init__(self) -> None:
        self._kept: dict[str, Responder] = {}

    def respond(self, make: Callable[[str], Responder], params: Json) -> Json:
        key, inner = str(params.get("key")), params.get("params")
        if not isinstance(inner, dict):
            raise BadRequestError("params must be an object")
        child = self._kept.pop(key, None) or make(key)
        self._kept = dict([*self._kept.items(), (key, child)][-_MOST_CHILDREN:])
        return child.respond(str(params.get("method")), inner)


def answer(request: Json, find: Callable[[Any], Responder | None]) -> Json:
    """The reply to a request. Every request gets one, so no view waits for ever."""
    try:
        responder = find(request.get("view"))
        if responder is None:
            outcome = _error("expired", "this view has left the cache; run its cell again")
        elif not isinstance(request.get("params"), dict):
            raise BadRequestError("params must be an object")
        else:
            outcome = {"result": responder.respond(str(request.get("method")), request["params"])}
    except DataGoneError:
        outcome = _error("gone", "the tensor has been freed; this is the card it had")
    except BadRequestError as error:
        outcome = _error("refused", str(error))
    except KeyboardInterrupt:
        outcome = _error("failed", "interrupted")
    except Exception as error:
        logger.exception("a live view's request failed")
        outcome = _error("failed", f"{type(error).__name__}: {error}")
    return {"id": request.get("id"), **outcome}


def _error(kind: str, message: str) -> Json:
    return {"error": {"kind": kind, "message": message}}


def whole_numbers(params: Json, key: str, count: int) -> tuple[int, ...]:
    """A parameter that must be a list of ``count`` integers."""
    value = params.get(key)
    if not isinstance(value, list) or len(value) != count or {*map(type, value)} - {int}:
        raise BadRequestError(f"{key} must be a list of {count} integers")
    return tuple(value)
