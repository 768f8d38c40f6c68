"""Foursquare check-ins in Tokyo."""
