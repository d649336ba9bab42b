"""Federated, differentially private multi-agent training in vehicular edge networks."""
