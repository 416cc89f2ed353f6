"""What every benchmark takes and gives."""

import argparse
import json
from pathlib import Path


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--json", type=lambda name: Path(name).absolute(), metavar="FILE")
    return made


def report(options, result):
    print(json.dumps(result, indent=2))
    if options.json:
        options.json.write_text(json.dumps(result, indent=2) + "\n")
