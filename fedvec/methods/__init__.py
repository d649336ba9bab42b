"""The ways to make each decision: rules, and the policies that learn."""
