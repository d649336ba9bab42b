"""Differential privacy: keyed noise, the DP-SGD step, and the account of what it spends."""
