"""The cache file of a user's program. Every start of one build gets the same bytes."""

import filecmp
import os
import shutil
from pathlib import Path
from time import time


class ProgramCache:
    def __init__(self, original: Path, copy: Path) -> None:
        """The program sees only `copy`."""
        self.original, self.copy = original, copy
        self._handed_over: tuple[int, ...] | None = None

    def hand_over(self) -> None:
        """Give the program the original's bytes, or no file if there is no original yet."""
        if self._is_untouched():
            return
        self.copy.unlink(missing_ok=True)
        if self.original.exists():
            shutil.copyfile(self.original, self.copy)
            # An earlier time, so that a write shows even if the file system's clock is coarse.
            os.utime(self.copy, (time() - 2,) * 2)
            self._handed_over = self._state()

    def keep_if_new(self) -> bool:
        """Keep the program's first cache as the original. Return whether it wrote that now."""
        is_new = not self.original.exists() and self.copy.is_file() and self.copy.stat().st_size > 0
        if is_new:
            self.copy.replace(self.original)
            self.hand_over()
        return is_new

    def was_changed(self) -> bool:
        if not self.original.exists() or self._is_untouched():
            return False
        filecmp.clear_cache()
        return not (self.copy.is_file() and filecmp.cmp(self.original, self.copy, shallow=False))

    def _is_untouched(self) -> bool:
        """Decide without reading the file, which may be a large engine."""
        return self._handed_over is not None and self._handed_over == self._state()

    def _state(self) -> tuple[int, ...] | None:
        stat = self.copy.stat() if self.copy.exists() else None
        return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns)
