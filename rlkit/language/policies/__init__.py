"""Policies of text tasks."""

from rlkit.language.policies.chooser import ChooserPolicy
from rlkit.language.policies.soft_plan import SoftPlanPolicy

__all__ = ["ChooserPolicy", "SoftPlanPolicy"]
