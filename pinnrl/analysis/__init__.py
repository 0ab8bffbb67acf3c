"""The analyses, one a module, and the bound of a closed form for use without a spec."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinnrl.analysis.bound import ClosedFormBound, closed_form_bound

__all__ = ["ClosedFormBound", "closed_form_bound"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pinnrl.analysis import bound  # SymPy and SciPy load only for those who ask

    return getattr(bound, name)
