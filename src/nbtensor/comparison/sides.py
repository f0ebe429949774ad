"""One of two collections that are compared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nbtensor.containers.kinds import NotPersistent
from nbtensor.containers.leaves import Leaf, by_path, flatten
from nbtensor.containers.quantised_parts import join_quantised
from nbtensor.core.layer_calls import LayerCall
from nbtensor.core.summary import Metadata
from nbtensor.sources import describe
from nbtensor.sources.base import Source, unreadable


@dataclass(frozen=True)
class Side:
    # By path: a `Source`, or any other value.
    items: Mapping[str, Any]
    # For a watch, where each tensor came from.
    calls: Mapping[str, LayerCall] | None = None
    not_persistent: Collection[str] = field(default_factory=set)

    @classmethod
    def of_collection(cls, x: Any, wanted: Callable[[str, Leaf], bool] | None = None) -> Side:
        found = by_path(join_quantised(flatten(x, plain_too=True)[0])).items()
        leaves = {p: e for p, e in found if not e.same_as and (wanted is None or wanted(p, e))}
        items = {
            path: replace(describe(leaf.value), gradient=None) if leaf.is_numeric else leaf.value
            for path, leaf in leaves.items()
        }
        unsaved = {p for p, leaf in leaves.items() if type(leaf.path.keys()[-1]) is NotPersistent}
        return cls(items, not_persistent=unsaved)

    @classmethod
    def of_watch(cls, kept: Mapping[str, Source], calls: Mapping[str, LayerCall]) -> Side:
        lost = unreadable(Metadata(shape=None, dtype="?"), "it was not kept; raise keep_bytes")
        return cls({path: kept.get(path, lost) for path in calls}, calls)

    @cached_property
    def arrays(self) -> dict[str, Source]:
        return {path: each for path, each in self.items.items() if isinstance(each, Source)}

    @cached_property
    def _memories(self) -> dict[str, Hashable]:
        found = ((path, each.values) for path, each in self.arrays.items())
        return {path: values.identity for path, values in found if values and values.size}

    @property
    def distinct_paths(self) -> list[str]:
        """Those of its arrays, with only the first of any that are tied."""
        first = {key: path for path, key in reversed(self._memories.items())}
        return [path for path, key in self._memories.items() if first[key] == path]

    def left_out_of_checkpoints(self, paired: Collection[str]) -> dict[str, str]:
        """Those of the other paths that a checkpoint need not hold, each with the reason."""
        memories = self._memories
        owners = {memories[path]: path for path in paired if path in memories}
        reasons = {p: f"tied to {owners[key]}" for p, key in memories.items() if key in owners}
        reasons |= dict.fromkeys(self.not_persistent, "a non-persistent buffer")
        return {
            path: reasons[path] for path in self.items if path in reasons and path not in paired
        }
