import os
import shutil

import pytest


def lacking(what):
    """Skip for want of a service, except in CI, which must provide them all."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def need_program(name):
    return shutil.which(name) or lacking(f"the program {name}")
