"""Auctions in which RSUs buy idle computing capacity."""
