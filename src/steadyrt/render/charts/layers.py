"""Times, and changes of time, by layer."""

from collections.abc import Iterable

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import LayerTime, Profile
from steadyrt.render.charts.canvas import SERIES, Chart
from steadyrt.render.charts.rows import Row, draw_bars
from steadyrt.render.document import Topic
from steadyrt.render.layer_table import layer_name
from steadyrt.render.text import counted, signed

_MOST_BARS = 10


def profile_chart(profile: Profile, prefix: str = "") -> Chart | None:
    total_ms = sum(layer.average_ms for layer in profile.layers)
    if not total_ms:
        return None
    mapped = any(layer.nodes for layer in profile.layers)
    rows = [
        Row(
            _short_name(layer) if layer.nodes else layer_name(layer, mapped),
            Estimate(layer.average_ms, layer.low_ms, layer.high_ms),
            note=f"{layer.average_ms / total_ms:.1%}",
        )
        for layer in sorted(profile.layers, key=lambda layer: -layer.average_ms)[:_MOST_BARS]
    ]
    caption = f"{prefix}The slowest {len(rows)} of {counted(len(profile.layers), profile.kind)}"
    caption += ", with 95% intervals" * any(row.value.low is not None for row in rows)
    return Chart(Topic.LAYERS, f"{caption}.", lambda canvas: draw_bars(canvas, rows, "ms"))


def _short_name(layer: LayerTime) -> str:
    first, *others = layer.nodes
    return first + f" +{len(others)}" * bool(others)


def changes_chart(changes: Iterable[tuple[str, float | None]], meaning: str) -> Chart | None:
    """`changes` are layers, each with the time that it gained."""
    timed = sorted(((name, ms) for name, ms in changes if ms), key=lambda pair: -abs(pair[1]))
    rows = [
        Row(name, Estimate(ms), colour=SERIES[ms > 0], note=signed(ms, 2))
        for name, ms in timed[:_MOST_BARS]
    ]
    caption = f"{meaning}, for the {len(rows)} that moved most. These times have no intervals."
    chart = Chart(Topic.TACTICS, caption, lambda canvas: draw_bars(canvas, rows, "ms"))
    return chart if len(rows) > 1 else None
