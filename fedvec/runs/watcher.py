"""How a run tells its user where it is."""

import logging


class Watcher:
    """Logs what it is told. The command line draws bars instead."""

    def begin(self, task: str, total: int | None = None, done: int = 0) -> None:
        pass

    def advance(self, note: str = "") -> None:
        pass

    def say(self, text: str) -> None:
        logging.getLogger("fedvec").warning(text)
