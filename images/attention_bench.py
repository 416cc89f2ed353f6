#!/opt/env/bin/python
"""Times FlashAttention beside torch's SDPA back ends, and plots one or more such results."""

import argparse
import json
import statistics
import sys
import time
import warnings
from pathlib import Path

FORMAT = 1
# A GPU's lengths would keep a CPU busy for days.
LENGTHS = {"cuda": [2**n for n in range(9, 15)], "cpu": [32, 64, 128]}


def back_ends(device):
    """Each takes q, k and v as (batch, length, heads, size)."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def sdpa(kind):
        def attend(*qkv):
            with sdpa_kernel(kind):
                q, k, v = (each.transpose(1, 2) for each in qkv)
                return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

        return attend

    def flash_attn(*qkv):
        from flash_attn import flash_attn_func

        return flash_attn_func(*qkv, causal=True)

    kinds = {"flash": SDPBackend.FLASH_ATTENTION, "math": SDPBackend.MATH}
    if device == "cuda":
        kinds |= {"efficient": SDPBackend.EFFICIENT_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}
    return {"flash-attn": flash_attn} | {f"sdpa-{name}": sdpa(kind) for name, kind in kinds.items()}


def seconds(attend, qkv, repeats):
    """The median of a forward and backward pass, after two to warm up."""
    import torch

    wait = torch.cuda.synchronize if qkv[0].is_cuda else lambda: None
    times = []
    for _ in range(2 + repeats):
        wait()
        start = time.perf_counter()
        output = attend(*qkv)
        torch.autograd.grad(output, qkv, torch.ones_like(output))
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def run(options):
    import torch

    warnings.simplefilter("ignore")  # a back end that cannot run also warns, at length
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}[options.dtype]
    settings = {name: getattr(options, name) for name in ("batch", "heads", "head_dim", "dtype")}
    hardware = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    if device == "cpu":
        print("torch sees no GPU, so these are the CPU's times.", file=sys.stderr)
    rows = []
    for length in options.lengths or LENGTHS[device]:
        shape = (options.batch, length, options.heads, options.head_dim)
        qkv = [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for _ in "qkv"]
        # Two products forward and five backward, each over the causal half.
        operations = 7 * options.batch * options.heads * length**2 * options.head_dim
        for name, attend in back_ends(device).items():
            row = {"back_end": name, "length": length}
            try:
                taken = seconds(attend, qkv, options.repeats)
                row |= {"seconds": taken, "tflops": operations / taken / 1e12}
            except (ImportError, RuntimeError) as error:  # out of memory is a RuntimeError
                row["not_run"] = str(error).partition("\n")[0][:200]
            outcome = row.get("not_run") or f"{row['tflops']:.3g} TFLOP/s"
            print(f"{name:15} {length:6}  {outcome}")
            rows.append(row)
    label = options.label or f"torch {torch.__version__}, {hardware}"
    result = {"format": FORMAT, "label": label, "torch": torch.__version__, "device": hardware}
    options.json.write_text(json.dumps(result | {"settings": settings, "results": rows}, indent=2))
    if options.plot:
        plot([options.json], options.plot)


def read(path):
    try:
        result = json.loads(path.read_bytes())
        if result["format"] == FORMAT:
            return result
    except (ValueError, KeyError, TypeError):
        pass
    raise OSError(f"{path} is not a format {FORMAT} result of `kiln-attention-bench run`")


def plot(paths, picture):
    """A colour for each back end, and a line style for each result."""
    from matplotlib.figure import Figure

    results, colours = [read(path) for path in paths], {}
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    for number, result in enumerate(results):
        timed = [row for row in result["results"] if "tflops" in row]
        for name in dict.fromkeys(row["back_end"] for row in timed):
            points = sorted(
                (row["length"], row["tflops"]) for row in timed if row["back_end"] == name
            )
            axes.plot(
                *zip(*points, strict=True),
                ("o-", "s--", "^:", "d-.")[number % 4],
                color=colours.setdefault(name, f"C{len(colours)}"),
                label=f"{name}: {result['label']}".replace("$", r"\$"),
            )
    shapes = {", ".join(f"{k} {v}" for k, v in each["settings"].items()) for each in results}
    axes.set_title("Causal attention, forward and backward\n" + "\n".join(sorted(shapes)))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set(xlabel="sequence length", ylabel="TFLOP/s", ylim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(picture)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="kiln-attention-bench", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    timing = commands.add_parser("run", help="time every back end")
    timing.add_argument("--json", type=Path, required=True)
    timing.add_argument("--plot", type=Path, help="a .png, .svg or .pdf file")
    timing.add_argument("--label", help="this result's name in a plot")
    timing.add_argument("--lengths", type=positive, nargs="+")
    timing.add_argument("--dtype", choices=("bf16", "fp16"), default="bf16")
    for name, default in {"batch": 2, "heads": 16, "head-dim": 128, "repeats": 10}.items():
        timing.add_argument(f"--{name}", type=positive, default=default)
    drawing = commands.add_parser("plot", help="draw several results in one picture")
    drawing.add_argument("results", type=Path, nargs="+")
    drawing.add_argument("--plot", type=Path, required=True, help="a .png, .svg or .pdf file")
    options = parser.parse_args()
    try:
        run(options) if options.command == "run" else plot(options.results, options.plot)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
