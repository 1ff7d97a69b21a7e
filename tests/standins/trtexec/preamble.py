"""What trtexec prints before it has an engine: its options, and the device."""

import sys

from console import GPU, NUMBER, RELEASE, VERSION, cuda_failure, info, shape_text

_UUID = "GPU-00000000-0000-0000-0000-000000000000"


def _state(on):
    return "Enabled" if on else "Disabled"


def print_options(options):
    get = options.get
    info("=== Model Options ===", f"Format: {'ONNX' if get('onnx') else '*'}")
    info(f"Model: {get('onnx', '')}", "=== Build Options ===")
    size = "default" if options.workspace_mib is None else f"{options.workspace_mib:g} MiB"
    info(f"Workspace: {size}" if RELEASE < (8, 4) else f"Memory Pools: workspace: {size}")
    precision = "+".join(["fp32", *options.precisions]).upper()
    if RELEASE >= (11, 0) or get("stronglyTyped"):
        precision = "Strongly Typed"
    info(f"Precision: {precision}", f"Save engine: {get('saveEngine', '')}")
    info(f"Load engine: {get('loadEngine', '')}", f"timingCacheFile: {get('timingCacheFile', '')}")
    info("=== System Options ===", f"Device: {get('device', 0)}", "=== Inference Options ===")
    for name, dims in options.shapes.items():
        info(f"Input inference shape{' ' if RELEASE >= (9, 0) else ''}: {name}={shape_text(dims)}")
    info(
        f"Iterations: {get('iterations', 10)}",
        f"Duration: {options.duration_s:g}s (+ {options.warmup_ms:g}ms warm up)",
        *([f"Idle time: {get('idleTime', 0):g}ms"] if RELEASE >= (8, 2) else []),
        f"{'Inference ' if RELEASE >= (8, 6) else ''}Streams: {options.streams}",
        f"ExposeDMA: {_state(get('exposeDMA'))}",
        f"Data transfers: {_state(options.transfers)}",
        f"Spin-wait: {_state(options.spin)}",
        f"CUDA Graph: {_state(options.graph)}",
        "=== Reporting Options ===",
        f"Verbose: {_state(get('verbose'))}",
        f"Export timing to JSON file: {get('exportTimes', '')}",
        f"Export output to JSON file: {get('exportOutput', '')}",
        f"Export profile to JSON file: {get('exportProfile', '')}",
        "",
    )


def select_device(index):
    lists_devices = RELEASE >= (9, 3)
    if lists_devices:
        info("=== Device Information ===")
    if GPU == "none":
        cuda_failure("no CUDA-capable device is detected")
    if lists_devices:
        info("Available Devices: ", f'  Device 0: "{GPU}" UUID: {_UUID}')
        if index:
            info(f"Cannot find device ID {index}!")
            sys.exit(1)
        info(f"Selected Device: {GPU}", "Selected Device ID: 0", f"Selected Device UUID: {_UUID}")
    else:
        if index:
            cuda_failure("invalid device ordinal")
        info("=== Device Information ===", f"Selected Device: {GPU}")
    clock = "Application " if RELEASE >= (8, 6) else ""
    info(
        "Compute Capability: 8.6",
        "SMs: 48",
        "Device Global Memory: 16384 MiB",
        "Shared Memory per SM: 100 KiB",
        "Memory Bus Width: 256 bits (ECC disabled)",
        f"{clock}Compute Clock Rate: 1.56 GHz",
        f"{clock}Memory Clock Rate: 7.001 GHz",
        "",
        f"TensorRT version: {NUMBER if RELEASE < (8, 2) else VERSION}",
    )
