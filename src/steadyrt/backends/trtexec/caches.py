"""The timing and calibration caches of a build by trtexec. It gets copies, since it writes both."""

import shutil
from collections.abc import Iterator

from steadyrt.backends.pinning import Pinned
from steadyrt.backends.protocol import TIMING_CACHE_FILE, BuildTask
from steadyrt.backends.tensorrt.int8 import calibration_text, clean_calibration_cache
from steadyrt.errors import InputError
from steadyrt.formats.builds.builder_log import count_timed_tactics
from steadyrt.formats.builds.cache_messages import cache_rejections, has_new_entries
from steadyrt.records.finding import Finding
from steadyrt.records.lock import TIMING_CACHE, Pins

_CALIBRATION_FILE, _LOG_FILE = "calibration.cache", "build.log"


class Caches:
    def __init__(self, task: BuildTask) -> None:
        self._task, self._timing = task, task.folder / TIMING_CACHE_FILE
        self._calibration = calibration_text(task)
        self.is_calibrated = self._calibration is not None
        self.is_given = bool(task.pins or task.options.timing_cache)

    def prepare(self) -> list[str]:
        """Write the copies, and return the flags that name them."""
        task, words = self._task, []
        if task.pins:
            self._timing.write_bytes(task.pins.timing_cache or b"")
        elif task.options.timing_cache:
            shutil.copyfile(task.options.timing_cache, self._timing)
        if not task.options.no_timing_cache:
            words.append(f"--timingCacheFile={TIMING_CACHE_FILE}")
        if self._calibration is not None:
            (task.folder / _CALIBRATION_FILE).write_bytes(
                clean_calibration_cache(self._calibration)
            )
            words.append(f"--calib={_CALIBRATION_FILE}")
        return words

    def check(self, log: str) -> Iterator[Finding]:
        """Keep the build's log, and report a cache that it did not use. trtexec passes anyway."""
        task = self._task
        (task.folder / _LOG_FILE).write_text(log, "utf-8")
        if self._calibration is not None:
            given = clean_calibration_cache(self._calibration)
            if (task.folder / _CALIBRATION_FILE).read_bytes() != given:
                raise InputError(
                    "trtexec did not use the calibration cache, and calibrated on random values. "
                    "It reads only a cache of EntropyCalibration2 for this model."
                )
        if not self.is_given:
            return
        name = "in the lock" if task.pins else task.options.timing_cache
        if rejections := cache_rejections(log.splitlines()):
            message = f"TensorRT rejected the timing cache {name}: it is damaged, or from another "
            message += f"version or GPU. It logged: {rejections[0].rpartition('] ')[2]}"
            if not task.pins:
                raise InputError(f"{message} Move it away to start a new one.")
            yield Finding("timing-cache-rejected", "warning", message, "Lock this device again.")
        elif not task.pins and (count := count_timed_tactics(log)):
            message = f"TensorRT timed {count:,} tactics in spite of the timing cache {name}. It "
            message += "is for another model, version or GPU, or lacks some layers."
            remedy = "Make a cache on this device, with --save-timing-cache."
            yield Finding("timing-cache-missed", "warning", message, remedy)

    def pinned(self) -> Pinned:
        given, data = self._task.pins, self._timing.read_bytes()
        pins = Pins(TIMING_CACHE, {}, data, self._calibration)
        if not given:
            return Pinned(pins, [])
        log = (self._task.folder / _LOG_FILE).read_text("utf-8")
        # From 8.4, trtexec leaves a foreign cache as it is. So an equal size proves nothing.
        timed = count_timed_tactics(log)
        misses = {
            "all entries of the rejected timing cache": cache_rejections(log.splitlines()),
            "the timing cache grew": has_new_entries(given.timing_cache, data),
            f"it timed {timed:,} tactics": timed,
        }
        return Pinned(pins, [text for text, applies in misses.items() if applies][:1], timed)
