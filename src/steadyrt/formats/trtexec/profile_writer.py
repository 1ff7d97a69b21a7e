"""The file that trtexec's --exportProfile writes, as of TensorRT 8.4."""

import json

from steadyrt.records.layers import Profile


def format_profile(profile: Profile) -> bytes:
    """Unlike trtexec, it escapes the names, so the file is always JSON."""
    entries = (
        f', {{ "name" : {json.dumps(layer.name)}, "timeMs" : {layer.total_ms:g}, '
        f'"averageMs" : {layer.average_ms:g}, "medianMs" : {layer.median_ms:g}, '
        f'"percentage" : {layer.percent:g} }}\n'
        for layer in profile.layers
    )
    return f'[\n  {{ "count" : {profile.iterations} }}\n{"".join(entries)}]\n'.encode()
