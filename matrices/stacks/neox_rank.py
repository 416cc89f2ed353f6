#!/usr/bin/env python
"""Takes deepy.py's arguments, and becomes one rank, where deepy.py would launch them all.

Run it in a GPT-NeoX checkout: kiln-neox train.py -d configs 125M.yml local_setup.yml
"""

import os
import sys


def main():
    if not os.path.isdir("megatron/neox_arguments") or "WORLD_SIZE" not in os.environ:
        sys.exit(
            "kiln-neox: run this through `kiln job`, in the top folder of a GPT-NeoX checkout."
        )
    sys.path.insert(0, os.getcwd())
    from megatron.neox_arguments import NeoXArgs

    read = NeoXArgs.from_ymls

    # With no hostfile it would count one node's GPUs, and derive a wrong batch size.
    def with_all_gpus(paths_to_yml_files, overwrite_values=None):
        values = {**(overwrite_values or {}), "global_num_gpus": int(os.environ["WORLD_SIZE"])}
        return read(paths_to_yml_files=paths_to_yml_files, overwrite_values=values)

    NeoXArgs.from_ymls = with_all_gpus
    settings = NeoXArgs.consume_deepy_args()
    words = settings.get_deepspeed_main_args()  # the launcher's options, the script, and its own
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-u", *words[words.index(settings.user_script) :]])


if __name__ == "__main__":
    main()
