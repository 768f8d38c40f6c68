"""Foursquare check-ins in New York."""
