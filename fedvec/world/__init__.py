"""The simulated network: movement, radio, queues, energy and hidden node types, as arrays."""
