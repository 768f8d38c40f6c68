"""Metrics, their uncertainty, and plots."""
