# Running on the GPUs and CPUs of a node.
format: 1
contexts:
  timed-out: ['DUE TO TIME LIMIT', 'CANCELLED AT ', 'collective operation timeout']
  batch-search:
    - '(retry|trying|reducing|decreasing|halving|skipping).{0,40} batch'
    - 'Batch size \d+ (failed|succeeded)'
    - 'autotuner\.py'
  killed-by-signal:
    - 'ChildFailedError'
    - 'srun: error: '
    - 'exits with return code = -?[1-9]'
    - 'DUE TO TIME LIMIT'
  hip-runtime:
    - 'HIP error'
    - 'hipError'
    - 'gfx\d\w\w'
    - 'rocm\d'
    - 'AMD_SERIALIZE_KERNEL'
    - 'TORCH_USE_HIP_DSA'
rules:
  - kind: apptainer-rocm-libs
    rank: 92
    cause: Apptainer's --rocm option put the host's ROCm libraries in front of the image's own.
    fix: >-
      Leave out --rocm and use the ROCm in the image, which needs only /dev/kfd and /dev/dri.
      `kiln job` writes such a script.
    when:
      - line: '\.singularity\.d/libs/(lib)?(roc|hip|amd|hsa|drm|rccl|miopen|numa|elf|comgr)'
        skip: &no-complaint >-
          ^(?!.*(error|cannot|could not|not found|undefined|fail|no such|fault|abort|unable))
      - line: '\.singularity\.d/libs/(lib)?(roc|hip|amd|hsa|drm_amd|rccl|miopen)'
        given: failed
        rank: 45
      - line: '\.singularity\.d/libs/\w'
        skip: *no-complaint
        given: rocm-option
      - line: '\.singularity\.d/libs/\w'
        skip: *no-complaint
        given: rocm

  - kind: hip-no-binary-for-gpu
    rank: 77
    cause: The library holds no code for this AMD GPU.
    fix: >-
      Rebuild with this GPU's gfx name in PYTORCH_ROCM_ARCH and GPU_ARCHS, or as the target of
      `kiln build`, and unset HSA_OVERRIDE_GFX_VERSION. `kiln audit WHEEL` lists a wheel's targets.
    when:
      - line:
          - 'hipErrorNoBinaryForGpu'
          - 'hipErrorInvalidDeviceFunction'
          - 'hipErrorInvalidImage'
          - '(HIP|ROCm)\W{0,2}(runtime )?error\b.{0,80}(no kernel image is available|invalid device function)'
          - 'Unable to find code object for all current devices'
          - 'is not compatible with the device ISA'
          - 'No compatible code objects found for'
          - 'Cannot find CO in the bundle'
          - 'HSA_STATUS_ERROR_INVALID_ISA'
          - 'rocBLAS error: Cannot read .{0,300}TensileLibrary.{0,100}for GPU arch'
          - 'rocBLAS error: Cannot read .{0,300}TensileLibrary\w*gfx'
          - 'has (no )?code for gfx\w+\S*( only for| the wheel has)'
      - line: &no-code
          - 'no kernel image is available'
          - 'invalid device function'
          - 'device kernel image is invalid'
        given: hip-runtime
      - line: 'rocBLAS error: Cannot read .{0,300}TensileLibrary'
        rank: 45

  - kind: cuda-no-kernel-image
    rank: 76
    cause: The library holds no code for this NVIDIA GPU.
    fix: >-
      Rebuild with this GPU's compute capability in TORCH_CUDA_ARCH_LIST, bypassing cached wheels,
      or as the target of `kiln build`. `kiln audit WHEEL` lists a wheel's targets.
    when:
      - line: *no-code
        unless: hip-runtime
      - line:
          - 'cudaErrorNoKernelImageForDevice'
          - 'cudaErrorInvalidDeviceFunction'
          - 'CUDA_ERROR_NO_BINARY_FOR_GPU'
          - 'has (no )?code for sm_\w+\S*( only for| the wheel has)'
          - 'FATAL: kernel .{1,200} is for sm\d+.{0,20}, but was built for sm'
      - line: 'CUDA capability sm_\d+ is not compatible with the current PyTorch'
        unless: [past-compiling, ended-well]
        rank: 45

  - kind: illegal-instruction
    rank: 71
    cause: >-
      Code was compiled for CPU instructions that this node lacks, usually through -march=native
      on another machine.
    fix: >-
      Rebuild for a CPU level that every node has, as `kiln build` does, and delete cached
      extensions that were compiled elsewhere.
    when:
      - line:
          - 'Illegal instruction'
          - '\bSIGILL\b'
          - 'exits with return code = -4\b'
          - 'exit ?(code|status) *:? (-4|132)\b'
          - 'exited (on|with) signal 4\b'
          - 'Caught signal 4\b'
          - 'trap invalid opcode'
        skip: 'instruction was encountered|(CUDA|HIP) error|Xid|Warp Illegal|\bhandler|registered|\bSIGILL\W+\d*\W*SIG'

  - kind: miopen-database
    rank: 70
    cause: MIOpen could not use its kernel cache, which is shared between jobs, damaged or read-only.
    fix: >-
      Delete ~/.cache/miopen and ~/.config/miopen, and point MIOPEN_USER_DB_PATH and
      MIOPEN_CUSTOM_CACHE_DIR at a node-local folder for each job, as `kiln job` does.
    when:
      - line:
          - 'Internal error while accessing SQLite database'
          - 'Db lock has failed to lock'
          - 'MIOpen.{0,300}(database is locked|disk image is malformed|readonly database|(unable to|cannot) open database|disk I/O error|no such (table|column)|locking protocol|Timeout while waiting for Database|SQLite (prepare|execution) error)'
          - 'filesystem.{0,200}[/.]miopen'
          - 'MIOpen(\(HIP\))?:? Error.{0,300}(\.ufdb|\.udb|\.ukdb|lock.?file|sqlite_db|kern_db|File is unwritable)'
          - '(Read-only file system|Permission denied|Stale file handle).{0,200}[/.]miopen'
        skip: 'Unable to read system database|Missing system database'
      - line: 'Error: miopenStatusInternalError'
        rank: 35

  - kind: zero-gpu-out-of-memory
    rank: 68
    cause: A GPU ran out of memory. Timeouts and network errors on other ranks follow from that.
    fix: >-
      Check the plan with `kiln fit`. Under ZeRO-3, create the model inside deepspeed.zero.Init,
      or each GPU first holds all of it. Otherwise raise the ZeRO stage, offload, checkpoint
      activations or shrink the micro-batch.
    when:
      - line: &gpu-memory
          - '(CUDA|HIP) out of memory'
          - '(CUDA|HIP|ROCm)( runtime)? (error|failure)\b.{0,20}out of memory'
          - 'torch\.(cuda\.)?OutOfMemoryError(:|\s*$)'
          - '(cuda|hip)Error(MemoryAllocation|OutOfMemory)'
          - 'CUDA_ERROR_OUT_OF_MEMORY'
          - 'BLAS_STATUS_ALLOC_FAILED'
          - 'Failed to CUDA c?m?alloc'
          - 'HSA_STATUS_ERROR_OUT_OF_RESOURCES'
        skip: &advice '\b(if you \w+|avoid|prevent|may cause|in case of)( an?| into)? \W?(CUDA|HIP) out'
        unless: [batch-search, ended-well]
      - line: *gpu-memory
        skip: *advice
        given: failed
        unless: ended-well
      - line: *gpu-memory
        skip: *advice
        given: killed-by-signal

  - kind: host-out-of-memory
    rank: 28
    cause: A process was killed, most likely for using more main memory than the job may have.
    fix: >-
      Ask Slurm for more (--mem=0 is the whole node), use fewer data workers, or offload less.
      `kiln fit` estimates what offloading needs.
    when:
      - line:
          - 'Detected \d+ oom.kill event'
          - 'task[s ]+[\d,-]+: Out Of Memory'
          - 'Out of memory: Kill'
          - 'Exceeded (job|step) memory limit'
          - 'DefaultCPUAllocator: (can.t allocate|not enough) memory'
          - 'is killed by signal: Killed'
      - line: ['exits with return code = -9\b', '\d Killed  ', '(^|[\s:\]])(?=(?-i:K))Killed\s*$']
        unless: [interrupted, kiln-retried]
        rank: 18
      - line: 'exitcode *: -9\b'
        unless: timed-out
        rank: 38

  - kind: shared-memory-full
    rank: 27
    cause: /dev/shm is too small for the data loader or for NCCL.
    fix: Give the container the host's /dev/shm (Docker's --ipc=host), or use fewer data workers.
    when:
      - line:
          - 'insufficient shared memory'
          - 'workers are out of shared memory'
          - 'Error while creating shared memory segment'
          - 'unable to (write to file|allocate shared memory).{0,20}</torch_'
          - '/dev/shm.{0,200}No space left on device'

  - kind: driver-too-old
    rank: 26
    cause: The node's NVIDIA driver is too old for the CUDA version in use.
    fix: Build for a CUDA version that `nvidia-smi` reports or an older one, or update the driver.
    when:
      - line:
          - 'CUDA driver version is insufficient for CUDA runtime version'
          - 'The NVIDIA driver on your system is too old'
          - 'PTX was compiled with an unsupported toolchain'
        given: failed

  - kind: no-gpu-visible
    rank: 22
    cause: The process sees no GPU.
    fix: >-
      Ask Slurm for GPUs, and pass them into the container (--nv, or /dev/kfd and /dev/dri).
      `kiln job` does both.
    when:
      - line:
          - 'Error: Found no NVIDIA driver on your system'
          - 'Error: No (CUDA|HIP) GPUs are available'
          - 'Error: .{0,60}no (CUDA|ROCm)-capable device is detected'
          - 'Error: ProcessGroupNCCL is only supported with GPUs'
        skip: 'warn'

  - kind: gpu-memory-fault
    rank: 21
    cause: A GPU kernel touched memory that is not its own, or failed an assertion.
    fix: >-
      Run again with CUDA_LAUNCH_BLOCKING=1 or AMD_SERIALIZE_KERNEL=3 to find the kernel, and check
      token ids and labels against the vocabulary size.
    when:
      - line:
          - 'an illegal memory access was encountered'
          - 'Memory access fault by GPU'
          - 'device-side assert triggered'
