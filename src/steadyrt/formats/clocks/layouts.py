"""What tools call the columns of a GPU's readings. Names are in lower case, joined by `_`."""

from typing import NamedTuple

from steadyrt.records.clock_log import ClockFormat

_HERTZ = {"mhz": 1, "ghz": 1e3, "khz": 1e-3, "hz": 1e-6}
# The columns of `Telemetry`, each with its units and the most that it can be.
COLUMNS: dict[str, tuple[dict[str, float], float]] = {
    "gpu_mhz": (_HERTZ, 1e4),
    "memory_mhz": (_HERTZ, 1e5),
    "power_w": ({"w": 1, "watts": 1, "mw": 1e-3}, 3e3),
    "temperature_c": ({"c": 1, "celsius": 1}, 130),
    "busy_percent": ({"%": 1, "pct": 1, "percent": 1}, 100),
}


class Layout(NamedTuple):
    format: ClockFormat
    heading: str
    names: tuple[str, str, str, str, str]
    """For each of `COLUMNS`, patterns without the unit: the best first, and spaces between."""
    unstated_units: str = "% c mhz w"
    gpu_names: str = "index gpu uuid pci_bus_id serial"


NVIDIA_SMI = Layout(
    "nvidia-smi",
    r"\b(clocks(_\w{5,8}_reasons)?\.\w|utilization\.gpu|power\.draw|temperature\.gpu|memory\.used)",
    (
        "clocks(_current)?_sm clocks(_current)?_gr(aphics)?",
        "clocks(_current)?_mem(ory)?",
        "power_draw power_draw_average power_draw_instant",
        "temperature_gpu",
        "utilization_gpu",
    ),
)
DMON = Layout(
    "dmon", r"^\s*#(?=.*\bgpu\b).*\s(sm|pwr|pclk)\b", ("pclk", "mclk", "pwr", "g?temp", "sm")
)
_JTOP_HEADING = r"^(?=.*\b(uptime|nvp model|temp gpu)\b)(?=.*\bcpu1\b).*[,;\t]\W?gpu1?\b"
JTOP = Layout(
    "jtop", _JTOP_HEADING, ("", "", r"power_\w*gpu\w*", "temp_gpu", "gpu1?"), "% c mw", ""
)
_GPU, _CLOCK = "(gpu0?|gr3d)_?", "(freq(uency)?|clock|clk)"
_LOAD, _POWER = "(util(i[sz]ation)?|load|usage|busy)", "power(_draw|_usage|_inst)?"
# People's own loggers. Without a column of times, the rows may be results and not readings.
ANY_LOGGER = Layout(
    "table",
    r"^(?=.*(gpu|gr3d))(.*[,;\t|])?\W*(t|ts|time(stamp)?|date(time)?|elapsed|seconds|sample)(\b|_)",
    (
        f"({_GPU})?(sm|graphics|core)_{_CLOCK} {_GPU}{_CLOCK}?",
        f"({_GPU})?(mem(ory)?|emc)(_{_CLOCK})?",
        f"{_GPU}{_POWER} {_POWER}_gpu {_POWER}",
        f"{_GPU}temp(erature)? temp(erature)?(_gpu)?",
        f"{_GPU}{_LOAD} {_LOAD}_gpu ({_GPU}|gr3d_freq)(?=_[%p])",
    ),
    "% c",
    "gpu_id gpu_index gpu_idx index_gpu gpu device_id device uuid",
)
