"""Whole jobs and their folders."""
