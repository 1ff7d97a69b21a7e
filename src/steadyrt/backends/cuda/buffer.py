"""Memory for one tensor. It is freed only when its worker process ends."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.backends.cuda import driver


class Buffer:
    """Pinned host memory, and device memory of the same size."""

    def __init__(self, capacity: int, device: int | None = None) -> None:
        """`device` is the address of memory that the runtime has allocated already."""
        cu = driver.api()
        self.capacity = capacity
        self.used_bytes = capacity
        """How many bytes a transfer copies."""
        # An empty tensor still needs an address.
        self.host: int = int(driver.check(cu.cuMemHostAlloc(max(capacity, 1), 0)))
        self.device: Any = device
        if device is None:
            self.device = driver.check(cu.cuMemAlloc(max(capacity, 1)))

    def host_bytes(self) -> NDArray[np.uint8]:
        memory: Any = (ctypes.c_uint8 * self.used_bytes).from_address(self.host)
        return np.frombuffer(memory, np.uint8)

    def fill(self, values: NDArray[Any]) -> None:
        """Write values to the host and the device, repeating them if the layout has padding."""
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        self.host_bytes()[:] = data if data.size == 1 else np.resize(data, self.used_bytes)
        cu = driver.api()
        driver.check(cu.cuMemcpyHtoD(self.device, self.host, self.used_bytes))

    def read(self) -> NDArray[np.uint8]:
        driver.check(driver.api().cuMemcpyDtoH(self.host, self.device, self.used_bytes))
        return self.host_bytes().copy()
