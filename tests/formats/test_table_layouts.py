"""Other tools' tables, laid out as their sources write them."""

import json

import pytest
from files import explained, ids

from steadyrt import InputError

NSYS_CONSOLE = """\
Processing [report.sqlite] with [cuda_api_sum.py]...

 ** CUDA API Summary (cuda_api_sum):

 Time (%)  Total Time (ns)  Num Calls  Avg (ns)        Name
 --------  ---------------  ---------  --------  ----------------
    100.0       90,000,000        300  300,000.0  cudaLaunchKernel

 ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Total Time (ns)  Instances  Avg (ns)              Name
 --------  ---------------  ---------  --------  ----------------------------
     75.0        3,000,000        100  30,000.0  void gemm<float, 128>(int *)
     25.0        1,000,000        200   5,000.0  mean

 ** CUDA GPU MemOps Summary (by Time) (cuda_gpu_mem_time_sum):

 Time (%)  Total Time (ns)  Count  Avg (ns)      Operation
 --------  ---------------  -----  --------  ------------------
    100.0          700,000    100   7,000.0  [CUDA memcpy HtoD]
"""
NSYS_CSV = """\
Time(%),Total Time (ns),Instances,Average,Minimum,Maximum,Name
75.0,3000000,100,30000.0,29000,31000,"void gemm<float, 128>(int *)"
25.0,1000000,200,5000.0,4000,6000,mean
"""


@pytest.mark.parametrize("text", [NSYS_CONSOLE, NSYS_CSV])
def test_nsight_systems_kernels_are_a_profile(tmp_path, text):
    record = explained(tmp_path, t=text)
    (profile,) = record.profiles
    assert (record.runs, profile.kind, profile.tool) == ([], "kernel", "Nsight Systems")
    assert [(one.name, one.average_ms, one.percent) for one in profile.layers] == [
        ("void gemm<float, 128>(int *)", 3, 75),
        ("mean", 1, 25),
    ]


def test_a_kernels_mean_counts_once_for_each_launch(tmp_path):
    (profile,) = explained(tmp_path, {"column": "Avg (ns)"}, t=NSYS_CONSOLE).profiles
    assert [layer.average_ms for layer in profile.layers] == pytest.approx([3, 1])
    with pytest.raises(InputError, match="a mean and a count of calls"):
        explained(tmp_path, t="kernel,avg_us\ngemm,30\nrelu,5\n")


@pytest.mark.parametrize(
    "text",
    [
        "Layer      ms\n-----\nconv     0.25\nMean     0.75\n-------------\nTOTAL    1.00\n",
        "layer,total_ms,avg_ms\nconv,25,0.25\nMean,75,0.75\n",
        "iter,layer,time_us\n0,conv,200\n0,Mean,700\n1,conv,300\n1,Mean,800\n",
        json.dumps({"layers": [{"name": "conv", "ms": 0.25}, {"name": "Mean", "ms": 0.75}]}),
    ],
)
def test_layers_are_a_profile(tmp_path, text):
    record = explained(tmp_path, t=text)
    layers = {layer.name: layer.average_ms for layer in record.profiles[0].layers}
    assert (record.runs, layers) == ([], pytest.approx({"conv": 0.25, "Mean": 0.75}))


def test_layers_listed_unequally_often_are_refused(tmp_path):
    with pytest.raises(InputError, match="more often than others"):
        explained(tmp_path, t="layer,ms\n" + "a,1.5\nb,2\na,1\n" * 3)


def test_perf_analyzer_gives_a_run_for_each_concurrency(tmp_path):
    text = (
        "Concurrency,Inferences/Second,Client Send,Server Queue,Server Compute Infer,"
        "p50 latency,p99 latency,Avg latency\n"
        "1,500.5,30,20,1700,1900,2600,2000\n\n4,800,31,3000,1710,4900,6100,5000\n"
    )
    first, second = explained(tmp_path, t=text).runs
    assert (first.latency_ms.median, first.throughput_qps) == pytest.approx((1.9, 500.5))
    assert (second.configuration, second.latency_ms.p99) == (
        {"Concurrency": "4"},
        pytest.approx(6.1),
    )
    assert len(explained(tmp_path, t=text.upper()).runs) == 2
    queued = explained(tmp_path, {"column": "Server Queue"}, t=text).runs
    assert [run.latency_ms.mean for run in queued] == [0.02, 3]


GOOGLE = [("BM_A", 900, "us"), ("BM_A", 1100, "us"), ("BM_A_mean", 1000, "us")]
GOOGLE += [("BM_A_stddev", 141, "us"), ("BM_B<1, 2>", 4, "ms"), ("BM_B<1, 2>", 6, "ms")]


@pytest.mark.parametrize(
    "text",
    [
        "name,iterations,real_time,cpu_time,time_unit,label\n"
        + "".join(f'"{name}",9,{time},1,{unit},\n' for name, time, unit in GOOGLE),
        json.dumps(
            {
                "context": {"load_avg": [1.5, 0.5]},
                "benchmarks": [
                    {"name": name, "real_time": time, "cpu_time": 1, "time_unit": unit}
                    for name, time, unit in GOOGLE
                ],
            }
        ),
        "Benchmark          Time         CPU   Iterations\n-----\n"
        + "".join(
            f"{name:<15}{time:>5} {unit}     1 {unit}     9\n" for name, time, unit in GOOGLE
        ),
    ],
)
def test_google_benchmark_has_a_unit_in_each_row(tmp_path, text):
    runs = explained(tmp_path, t=text).runs
    assert [(run.rows, run.latency_ms.mean) for run in runs] == [(2, pytest.approx(1)), (2, 5)]
    assert runs[0].rows_left_out == {"total or summary": 2}


def test_hyperfine_gives_a_run_for_each_command(tmp_path):
    results = [
        {"command": name, "mean": 9, "user": 1, "times": times, "exit_codes": [0, 0, 0]}
        for name, times in (("./a", [0.1, 0.2, 0.3]), ("./b", [2, 1, 3]))
    ]
    runs = explained(tmp_path, t=json.dumps({"results": results})).runs
    assert [(run.configuration, run.latency_ms.mean) for run in runs] == [
        ({"command": "./a"}, 200),
        ({"command": "./b"}, 2000),
    ]


PANDAS = """\
export took 3.1s
Benchmarks complete for a.pt on coco8.yaml at imgsz=640 (80.00s)
             Format Status❔ Size (MB) metrics/mAP50-95(B) Inference time (ms/im)    FPS
0           PyTorch       ✅       5.4              0.6176                  20.50  48.78
1   TensorFlow Lite       ❌       0.0                   -                      -      -
2          TensorRT       ✅       8.1              0.6102                   4.25  235.3
"""
POLARS = """\
+----------------------------------------------------------+
|     Format     Status❔   Size (MB)   Inference time (ms/im) |
+==========================================================+
| 1   PyTorch    ✅         5.4         20.5                   |
| 2   TensorRT   ✅         8.1         4.25                   |
+----------------------------------------------------------+
"""


@pytest.mark.parametrize("text", [PANDAS, POLARS])
def test_ultralytics_gives_a_run_for_each_format(tmp_path, text):
    runs = explained(tmp_path, t=text).runs
    assert [(run.configuration, run.latency_ms.mean) for run in runs] == [
        ({"Format": "PyTorch"}, 20.5),
        ({"Format": "TensorRT"}, 4.25),
    ]


def test_ultralytics_frames_are_read_whatever_they_detect(tmp_path):
    text = (
        "0: 384x640 2 dogs, 1 bus, 30.5ms\nSpeed: 1.0ms preprocess, 30.5ms inference\n"
        "0: 384x640 (no detections), 5.5ms\nimage 1/2 a.jpg: 64x64 3.0ms\n"
    )
    (run,) = explained(tmp_path, t=text).runs
    assert run.samples.latency_ms.tolist() == [30.5, 5.5, 3]


def test_each_of_a_tools_appended_tables_is_read(tmp_path):
    runs = explained(tmp_path, t=f"{PANDAS}\n{PANDAS.replace('20.50', '30.50')}").runs
    assert [run.latency_ms.mean for run in runs] == [20.5, 4.25, 30.5, 4.25]
    assert runs[2].source.endswith("t#2 (Format PyTorch)")


def test_the_shares_of_kernels_show_a_table_that_is_cut_or_doubled(tmp_path):
    heading, first, second = NSYS_CSV.splitlines(keepends=True)
    assert "truncated" in ids(explained(tmp_path, t=heading + first))
    with pytest.raises(InputError, match="add up to 200%"):
        explained(tmp_path, t=NSYS_CSV + first + second)


def test_kernels_whose_names_were_cut_alike_stay_apart(tmp_path):
    text = NSYS_CSV.replace("mean", "void k…").replace("void gemm<float, 128>(int *)", "void k…")
    assert [one.average_ms for one in explained(tmp_path, t=text).profiles[0].layers] == [3, 1]
