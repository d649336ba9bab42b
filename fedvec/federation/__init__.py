"""Federated aggregation: Flower's strategies and ClientApp, over a transport that the caller supplies."""

import os

# Flower reads these as it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
