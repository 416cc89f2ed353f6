# Facts about a whole log, for `given:` and `unless:`. One matching line makes a fact true.
format: 1
contexts:
  failed:
    - 'Traceback \(most recent call last\)'
    - 'ninja: build stopped'
    - 'subprocess-exited-with-error'
    - 'error: command .{1,200} failed'
    - 'srun: error: '
    - 'ChildFailedError'
    - 'exits with return code = -?[1-9]'
    - 'RuntimeError: '
    - 'core dumped'
    - 'kiln: error: '
  build-failed:
    - 'ninja: build stopped'
    - 'FAILED: (\[code=\d+\] )?\S+\.s?o\b'
    - 'Error compiling objects for extension'
    - 'Error building extension'
    - 'error: command .{1,200} failed'
    - 'subprocess-exited-with-error'
    - 'Failed (building wheel for|to build) '
    - 'Command errored out with exit status'
    - 'make(\[\d+\])?: \*\*\* '
  compiling:
    - 'Building wheel for '
    - 'running build_ext'
    - 'Building extension module '
    - 'Compiling objects\.\.\.'
    - 'as the number of workers'
    - '\] \S*(nvcc|hipcc|c\+\+|g\+\+) .{0,1000} -c '
    - 'nvcc .{0,1000} -c '
    - 'hipcc .{0,1000} -c '
  past-compiling:
    - 'Time to load \w+ op'
    - 'Loading extension module '
    - 'done with compiling and loading fused kernels'
    - 'loss[''"]? ?[:=] ?\d'
    - 'Loading checkpoint shards'
  kiln-retried:
    - 'for want of memory; going on with at most'
  ended-well:
    - 'Process \d+ exits successfully'
    - 'Out of bounds values : 0 OK'
    - 'training (is )?(complete|finished|done)'
    - 'train_runtime'
  rocm:
    - 'rocm[-/ ]?\d'
    - '/opt/rocm'
    - 'hipcc'
    - 'gfx\d\w\w'
    - 'HIP (error|version)'
    - '\.hip\b'
    - '_hip\.(cpp|h|cuh|o)\b'
  apex:
    - '\bapex\b'
  rocm-option:
    - '(apptainer|singularity) .{0,200} --rocm\b'
  build-isolation:
    - 'pip-build-env-'
    - 'Getting requirements to build (wheel|editable)'
    - 'Installing build dependencies'
    - 'get_requires_for_build_'
    - 'builds-v\d/\.tmp'
    - 'The build backend returned an error'
    - 'Build backend failed to'
    - 'isolated (build )?environment'
    - 'PEP ?517 build'
    - 'build-env-\w+/'
  installing:
    - 'setup\.py'
    - 'subprocess-exited-with-error'
    - 'Preparing metadata'
    - 'metadata-generation-failed'
  arch-flags:
    - '_get_(cuda|rocm)_arch_flags'
    - 'arch_list\[-1\]'
    - 'in compute_capability_args'
  interrupted:
    - 'KeyboardInterrupt'
    - 'DUE TO TIME LIMIT'
    - 'CANCELLED AT '
    - 'collective operation timeout'
    - 'SIGTERM'
  jit-started:
    - 'as PyTorch extensions root'
    - 'compiling and loading fused kernels'
  jit-went-on:
    - 'Emitting ninja build file'
    - 'extension module '
    - 'Time to load \w+ op'
    - 'done with compiling'
    - 'loss[''"]? ?[:=] ?\d'
  torch-nightly:
    - '/whl/nightly'
    - 'nightlies'
  several-nodes:
    - '\bnNodes[ =:]+0*([2-9]|[1-9]\d)'
    - '\b(num_nodes|SLURM_JOB_NUM_NODES|SLURM_NNODES)[ =:]+([2-9]|[1-9]\d)'
    - '--nodes[= ]([2-9]|[1-9]\d)'
    - '\b(on|across) ([2-9]|[1-9]\d+) nodes\b'
    - 'via NET/Socket'
    - '(?<![\w.-])(?P<varies>[\w.-]+):\d+:\d+ \[\d+\] NCCL INFO Using network'
    - '(?<![\w.-])(?P<varies>[\w.-]+):\d+:\d+ \[\d+\] NCCL INFO NET/Socket'
    - ' Rank +\d+ .{0,30}Pid +\d+ on +(?P<varies>\S+) device'
  many-ranks:
    - '\bnranks (9|[1-9]\d+)\b'
    - 'world.size[ =:]+(9|[1-9]\d+)\b'
  one-node:
    - '\bnNodes[ =:]+1\b'
    - '\b(num_nodes|SLURM_JOB_NUM_NODES|SLURM_NNODES)[ =:]+1\b'
    - 'single.node'
    - '--standalone'
  fabric-broken:
    - 'Call to ibv_\w+ failed'
    - 'NET/IB ?: Unable to (open|query) device'
    - 'libibverbs: Warning: (couldn.t load driver|no userspace device-specific driver)'
    - 'NET/OFI .{0,80}(initialization failed|Couldn.t find any|No eligible|Unable to find|fi_\w+ .{0,20}failed)'
    - 'Failed to (find|load) .{0,40}librccl-net'
  fabric-used:
    - 'Using network (?!Socket)\w'
    - 'via NET/(?!Socket)\w'
  # One rank ended for a reason of its own, so the others' network errors are only echoes.
  rank-died:
    - 'out of memory'
    - 'oom.kill'
    - '\bKilled\s*$'
    - 'Signal (9|11|7|6) \(SIG'
    - 'Segmentation fault'
    - 'DUE TO (TIME LIMIT|NODE FAILURE|PREEMPTION)'
    - '\b(Value|Key|Type|Index|Attribute|Assertion|Import|ModuleNotFound|FileNotFound|Name|ZeroDivision)Error: '
    - '(CUDA|HIP) error: '
    - 'No space left on device'
    - 'shared memory segment'
