"""How long work says where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the task, the parts done, and the parts in all (0 if unknown)


def silent(task: str, done: int, total: int) -> None:
    pass
