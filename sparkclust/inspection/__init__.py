"""Profiles, outcomes, outliers and drift."""
