"""Actors, their transport and placement, and the round that they play."""

import os

# Ray reads this on import. It would warn of more actors than four a core, but ours take turns.
os.environ.setdefault("RAY_DEDUP_LOGS_SKIP_REGEX", "worker processes have been started on node")
