"""State that a forked child must not share with its parent."""

import mmap
import os
import sys
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")

_MADV_WIPEONFORK = 18


class Flag(Protocol):
    """Item 0 is true once set, and false again in a forked child."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class PidFlag:
    """The portable flag. It costs a system call to read."""

    def __init__(self) -> None:
        self._pid: int | None = None
        if hasattr(os, "register_at_fork"):  # A descendant may be given a dead ancestor's pid.
            os.register_at_fork(after_in_child=lambda: self.__setitem__(0, 0))

    def __getitem__(self, index: int) -> int:
        return self._pid == os.getpid()

    def __setitem__(self, index: int, value: int) -> None:
        self._pid = os.getpid() if value else None


def new_flag() -> Flag:
    # os.register_at_fork() is not enough: uWSGI, for one, forks without running its hooks.
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        try:
            page.madvise(-1)
        except OSError:
            # A real kernel refuses that nonsense. Emulators such as qemu-user accept any advice
            # and ignore it, so they get the portable flag.
            try:
                page.madvise(_MADV_WIPEONFORK)
            except OSError:
                return PidFlag()
            return page
    return PidFlag()


class PerProcess(Generic[T]):
    """One value for each process, built on first use. Building must have no side effects.

    Hot paths may read `value` directly, after they have seen that `flag[0]` is true.
    """

    __slots__ = ("_build", "_candidates", "flag", "value")
    value: T

    def __init__(self, build: Callable[[], T]) -> None:
        self._build = build
        self._candidates: dict[int, T] = {}
        self.flag = new_flag()

    def get(self) -> T:
        # A child might inherit a lock that is held, so there is none. Threads that race each build
        # a value, and setdefault() picks one. They all use the same dict for that, because it is
        # read before the flag is, and replaced only after the flag is set.
        candidates = self._candidates
        if not self.flag[0]:
            self.value = candidates.setdefault(os.getpid(), self._build())
            self.flag[0] = 1
            self._candidates = {}
        return self.value
