"""`compare` on a compiled program: against itself, against 10% more work, and our cost per run.

python benchmarks/live_programs.py [SAME_TRIALS SLOWER_TRIALS]
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

import steadyrt

MAX_TIME_S = 5
# Each query multiplies matrices. The program also logs when its `main` starts and ends.
SOURCE = """
#include "steadyrt.h"
float a[64][64], b[64][64], c[64][64];
double now() {
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}
int main(int, char** argv) {
    const double start = now();
    for (int i = 0; i < 64; ++i) for (int j = 0; j < 64; ++j) a[i][j] = b[j][i] = (i - j) / 64.f;
    steadyrt::Times times;
    for (int query = 0; query < 200; ++query) {
        times.start();
        for (int n = std::atoi(argv[1]); n > 0; --n)
            for (int i = 0; i < 64; ++i) for (int k = 0; k < 64; ++k)
                for (int j = 0; j < 64; ++j) c[i][j] += a[i][k] * b[k][j];
        times.stop();
    }
    times.save();
    steadyrt::write_outputs(c, sizeof c);
    std::ofstream(argv[2], std::ios::app) << std::fixed << start << ' ' << now() << '\\n';
}
"""


def report(name, program, products, trials):
    records, gaps_ms, log = [], [], program.with_name("starts")
    for _ in range(trials):
        log.unlink(missing_ok=True)
        sides = (f"cmd:{program} {count} {log}" for count in (10, products))
        records.append(steadyrt.compare(*sides, max_time=MAX_TIME_S))
        starts, ends = np.loadtxt(log).T
        gaps_ms += list((starts[1:] - ends[:-1]) * 1e3)
    print(
        f"{name}: {dict(Counter(record.verdict for record in records))}\n"
        f"  median ratio {median(record.ratio.value for record in records):.4f}, "
        f"median margin ±{median(record.ratio.margin for record in records):.2%}\n"
        f"  from one start's end to the next one's main, over {len(gaps_ms):,} runs: "
        f"median {median(gaps_ms):.1f} ms, p99 {np.percentile(gaps_ms, 99):.1f} ms, "
        f"longest {max(gaps_ms):.1f} ms",
        flush=True,
    )


if __name__ == "__main__":
    same, slower = map(int, sys.argv[1:] or (40, 10))
    with tempfile.TemporaryDirectory() as folder:
        program, header = Path(folder) / "app", Path(__file__).parents[1] / "examples" / "program"
        line = ["g++", "-O2", "-I", header, "-x", "c++", "-", "-o", program]
        subprocess.run(line, input=SOURCE, text=True, check=True)
        report("Against itself", program, 10, same)
        report("10% more work", program, 11, slower)
