"""Groups of UGVs for the graph tasks of UAVs."""
