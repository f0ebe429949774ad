"""Decides which item of one collection is compared with which item of the other."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from nbtensor.comparison import alignment, names
from nbtensor.comparison.call_pairing import by_structure, of_namesakes
from nbtensor.comparison.names import Rename
from nbtensor.comparison.runs import Run
from nbtensor.comparison.sides import Side
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds.comparisons import FewPairs, Prefix, Pruned
from nbtensor.core.numbers import clip
from nbtensor.core.summary import Finding

_LONGEST_ADVICE = 600
# The search for advice compares each of these tensors with each of the other side's.
_MOST_SEARCHED = 400


@dataclass(frozen=True)
class Pairing:
    rename: Rename | None = None
    pair_by: str = "name"

    def __post_init__(self) -> None:
        if self.pair_by not in ("name", "order"):
            raise ValueError(f'pair_by must be "name" or "order", not {self.pair_by!r}')
        rename = self.rename
        if isinstance(rename, Mapping):
            if not all(isinstance(each, str) for item in rename.items() for each in item):
                raise TypeError("rename must map names to names, each a str")
        elif not (rename is None or callable(rename)):
            raise TypeError(f"rename must be a dict or a function, not {type(rename).__name__}")
        if rename is not None and self.pair_by == "order":
            raise ValueError('pair_by="order" ignores names, so give it without rename')

    def partners(self, a: Side, b: Side) -> tuple[dict[str, str], list[Finding]]:
        """A dict from ``a``'s paths to ``b``'s, and findings about names that don't match."""
        if self.pair_by == "order":
            others = {p: p for p in a.items if p in b.items and p not in a.arrays | b.arrays}
            found = others | _by_order(a, b)
            return {path: found[path] for path in a.items if path in found}, []
        if self.rename is None and (adapted := names.adapter_partners(a.items, b.items)):
            return adapted, []
        if self.rename is None and (prefix := names.wrapper_prefix(a.arrays, b.arrays)):
            # A wrapper's own output may take the name of the one that it wraps.
            new = names.renamed(a.items, prefix)
            # A head often lies beside the part that has the prefix.
            spare = b.items.keys() - new.values()
            kept = {old: old for old, to in new.items() if to not in b.items and old in spare}
            new |= kept
            first = {to: old for old, to in reversed(new.items()) if to in b.items}
            partners = {old: to for old, to in new.items() if first.get(to) == old}
            return partners, [_prefix_finding(prefix, kept, a, b)]
        partners = _by_name(a, b, self.rename)
        paired = sum(path in a.arrays for path in partners)
        is_little = paired < FewPairs.SHARE * min(len(a.arrays), len(b.arrays))
        return partners, _pruned(a, b) or (_suggestions(a, b, paired) if is_little else [])


def _pruned(a: Side, b: Side) -> list[Finding]:
    found = (
        Pruned.found(name=clip(path, 80), side=side)
        for side, own, other in (("actual", a, b), ("expected", b, a))
        for path in other.arrays
        if f"{path}_orig" in own.arrays and f"{path}_mask" in own.arrays
    )
    return [*islice(found, 1)]


def _by_order(a: Side, b: Side) -> dict[str, str]:
    runs = Run(a), Run(b)
    return by_structure(*runs) if all(run.outputs for run in runs) else alignment.by_order(a, b)


def _by_name(a: Side, b: Side, rename: Rename | None) -> dict[str, str]:
    owners: dict[str, str] = {}
    renamed = names.renamed(a.items, rename)
    for old, new in renamed.items():
        if new in b.items and owners.setdefault(new, old) != old:
            both = " and ".join(clip(each, 80) for each in (owners[new], old))
            raise ValueError(f"rename gives {both} the same name, {clip(new, 80)}")
    found = {old: new for new, old in owners.items()}
    found |= of_namesakes(Run(a), Run(b), renamed, found)
    return {path: found[path] for path in a.items if path in found}


def _prefix_finding(rename: dict[str, str], kept: dict[str, str], a: Side, b: Side) -> Finding:
    ((old, new),) = rename.items()
    sides = {"actual": old, "expected": new}
    has = " and ".join(f"{clip(text, 80)!r} in {side}" for side, text in sides.items() if text)
    for prefix, side in ((old, a), (new, b)):
        others = (path for path in side.arrays if not path.startswith(prefix))
        if not (old and new) and any(path not in kept for path in others):
            return Prefix.of_a_part(prefixes=has, part=clip(prefix.removesuffix("."), 80))
    rules = rename | kept
    options = (f"--rename {shlex.quote('='.join(each))}" for each in rules.items())
    return Prefix.found(
        prefixes=has, rename=clip(repr(rules), 200), options=clip(" ".join(options), 200)
    )


def _first_arrays(side: Side) -> Side:
    if len(side.arrays) <= _MOST_SEARCHED:
        return side
    items = dict(list(side.arrays.items())[:_MOST_SEARCHED])
    return replace(side, items=items, calls=side.calls and {p: side.calls[p] for p in items})


def _suggestions(a: Side, b: Side, paired: int) -> list[Finding]:
    """Findings that suggest how to pair more tensors than the ``paired`` ones."""
    found = []
    own = _first_arrays(a)
    other = _first_arrays(b)
    fewer = min(len(a.arrays), len(b.arrays))
    share = min(len(own.arrays), len(other.arrays)) / fewer
    enough = max(2 * paired, fewer / 2) * share
    # A tensor that can't be read gives no advice, but the comparison stands.
    with contextlib.suppress(NbtensorError):
        in_order = _by_order(own, other)
        alike = {} if a.calls is not None else alignment.by_values(own, other)
        # Order is no guide where the values say otherwise.
        if len(in_order) >= enough and all(in_order.get(p) == to for p, to in alike.items()):
            old, new = (clip(each, 80) for each in next(iter(in_order.items())))
            found.append(
                FewPairs.by_order(
                    count=len(in_order),
                    least="at least " if share < 1 else "",
                    actual=old,
                    expected=new,
                )
            )
        rules = names.rules_for(alike)
        if rules and (count_by_name := names.paired_count(a.arrays, b.arrays, rules)) > paired:
            rename = clip(repr(rules), _LONGEST_ADVICE)
            found.append(FewPairs.by_values(rename=rename, count=count_by_name))
    return found
