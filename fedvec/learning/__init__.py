"""Policies, and the RLlib learner that trains a copy of one for every agent."""
