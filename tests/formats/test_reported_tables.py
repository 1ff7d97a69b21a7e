"""Small files of the kinds that were misread, where a copy lies beside the checkout."""

import pytest

from steadyrt import explain

THIRTY_ROWS = """footer-autosum.csv footer-stddev.csv gpu-load-column.csv heading-yolov8s-ms.csv
latency.jsonl phase-capitalised.csv python-logging.txt running-average-column.csv
two-integer-columns.csv"""
MEANS_MS = {name: [12.492] for name in THIRTY_ROWS.split()} | {
    "by_framework.csv": [3, 1, 9, 3],
    "gbench.csv": [1.518],
    "hyperfine.json": [1200],
    "per_image.json": [20],
    "perf_analyzer_verbose.csv": [4.15, 7.095, 10.622],
    "trailing-comma.csv": [1.5253],
    "ultralytics_benchmark.log": [9, 14.5, 2.25],
    "yolo_video_log.txt": [7.348],
}


@pytest.mark.parametrize("name", MEANS_MS)
def test_each_gives_its_known_means(public_data, name):
    runs = explain(public_data.parent / "cases" / name).runs
    assert [run.latency_ms.mean for run in runs] == pytest.approx(MEANS_MS[name], rel=1e-4)
