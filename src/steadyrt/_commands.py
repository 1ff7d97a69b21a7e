"""The commands, each with its line in `--help`. Each has a folder of its name in `commands`."""

COMMANDS = {
    "bench": "Measure latency and throughput, with intervals, over several fresh processes.",
    "trtexec": "Take trtexec's flags, and print its summary and write its files.",
    "variance": "Rebuild a model, and split its variation into build, process and query.",
    "compare": "Say whether B is faster than A, slower or equivalent, from interleaved runs.",
    "warmup": "Show how the time changes within a run, across runs and after pauses, and why.",
    "determinism": "Say whether the outputs are bit-exact, what changes them, and in which layer.",
    "sweep": "Find the configuration that serves most, within limits on p99 and accuracy.",
    "lock": "Find the fastest accurate build, and write a lock that makes it again.",
    "build": "Make the locked build again, and verify its tactics and output bits.",
    "profile": "Time each layer, with intervals, at one set of shapes or several.",
    "explain": "Say what trtexec, tegrastats, nvidia-smi and latency files show. Needs no GPU.",
    "diff": "Show how two TensorRT builds differ, or which ONNX Runtime nodes became slower.",
    "doctor": "Check which backends work, and whether this machine is fit to measure on.",
    "report": "Show saved records as one page with charts, as Markdown, or as CSV.",
}
