"""Actors, their transport and placement, and the round that they play."""
