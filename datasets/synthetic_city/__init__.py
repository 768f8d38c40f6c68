"""Invented check-ins."""
