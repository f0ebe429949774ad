"""When two numbers count as equal."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace

# Those of torch.testing.assert_close, as rtol and atol. Every other dtype must match exactly.
_SINGLE = (1.3e-6, 1e-5)
_DEFAULTS = {
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(("float16", "complex32"), (1e-3, 1e-5)),
    **dict.fromkeys(("float32", "complex64"), _SINGLE),
    **dict.fromkeys(("float64", "complex128", "float128", "complex256"), (1e-7, 1e-7)),
    **dict.fromkeys(("quint8", "quint2x4", "quint4x2", "qint8", "qint32"), _SINGLE),
}


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    maxerr: float | None = None
    equal_nan: bool = False
    check_dtype: bool = False
    check_device: bool = False

    def __post_init__(self) -> None:
        if self.maxerr is not None and (self.rtol is not None or self.atol is not None):
            raise ValueError("maxerr is a rule of its own: give it without rtol and atol")
        for name in ("rtol", "atol", "maxerr"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")

    def for_dtypes(self, *dtypes: str) -> Tolerance:
        """With what was not given taken from the looser dtype."""
        if self.maxerr is not None:
            return self
        rtol, atol = map(max, zip(*(_DEFAULTS.get(name, (0, 0)) for name in dtypes), strict=True))
        return replace(
            self,
            rtol=float(rtol if self.rtol is None else self.rtol),
            atol=float(atol if self.atol is None else self.atol),
        )

    def __str__(self) -> str:
        limits = {"rtol": self.rtol, "atol": self.atol, "maxerr": self.maxerr}
        words = [f"{name} {value:g}" for name, value in limits.items() if value is not None]
        return ", ".join(words) or "each dtype's tolerance"
