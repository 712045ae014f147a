"""Most of a short command is its imports and its exit. This spares the needless part of both."""

import atexit
import gc
import sys


class _Without:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"this command does without {name}", name=name)


def do_without(*names: str) -> None:
    """Hides modules that a library would import only because they are installed."""
    sys.meta_path.insert(0, _Without(names))


def collect_seldom() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)
