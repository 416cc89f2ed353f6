"""Writes down the GPUs that torch sees, from a process that then lets go of them."""

import json

import torch

from ..common import WORK

if __name__ == "__main__":
    found = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        target = gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}"
        found.append({"name": gpu.name, "target": target})
    (WORK / "gpus.json").write_text(json.dumps(found))
