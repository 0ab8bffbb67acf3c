"""The analyses, one a module, and the bound of a closed form for use without a spec."""

lazy from pinnrl.analysis.bound import ClosedFormBound, closed_form_bound

__all__ = ["ClosedFormBound", "closed_form_bound"]
