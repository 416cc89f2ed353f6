"""Imports the modules named on the command line, in order."""

import sys
import traceback

from . import guard, stack

if __name__ == "__main__":
    guard.watch_this_process()
    for name in sys.argv[1:]:
        print(f"import {name}", flush=True)
        try:
            stack.import_module(name)
        except Exception as error:
            traceback.print_exc()
            sys.exit(f"kiln: error: import {name}: {type(error).__name__}: {error}")
