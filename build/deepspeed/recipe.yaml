format: 1
distribution: deepspeed
sources:
  - {pypi: deepspeed, version: 0.20.3}
version_file: version.txt

options:
  ops:
    default:
      [fused_adam, fused_lamb, fused_lion, cpu_adam, cpu_adagrad, cpu_lion, async_io, transformer]
    choices:
      fused_adam:
        env: {DS_BUILD_FUSED_ADAM: 1}
        modules: deepspeed.ops.adam.fused_adam_op
        cpu_minutes: 1.5
      fused_lamb:
        env: {DS_BUILD_FUSED_LAMB: 1}
        modules: deepspeed.ops.lamb.fused_lamb_op
        cpu_minutes: 1.5
      fused_lion:
        env: {DS_BUILD_FUSED_LION: 1}
        modules: deepspeed.ops.lion.fused_lion_op
        cpu_minutes: 1.5
      cpu_adam:
        env: {DS_BUILD_CPU_ADAM: 1}
        modules: deepspeed.ops.adam.cpu_adam_op
        cpu_minutes: 1.5
      cpu_adagrad:
        env: {DS_BUILD_CPU_ADAGRAD: 1}
        modules: deepspeed.ops.adagrad.cpu_adagrad_op
        cpu_minutes: 1
      cpu_lion:
        env: {DS_BUILD_CPU_LION: 1}
        modules: deepspeed.ops.lion.cpu_lion_op
        cpu_minutes: 1.5
      async_io:
        env: {DS_BUILD_AIO: 1}
        modules: deepspeed.ops.aio.async_io_op
        builder: {conda: libaio}
        image: {conda: libaio}
        cpu_minutes: 4
      transformer:
        env: {DS_BUILD_TRANSFORMER: 1}
        modules: deepspeed.ops.transformer.transformer_op
        cpu_minutes: 6

rules:
  - builder:
      python: [psutil, py-cpuinfo]
    image:
      python: [einops, hjson, msgpack, ninja, numpy, packaging, psutil, py-cpuinfo, pydantic>=2, tqdm]
    layout: [setup.py, op_builder/fused_adam.py, csrc/adam]
    job_memory_gb: 3
    env:
      # On ROCm too. With no GPU DeepSpeed would build for its CPU accelerator, and a GPU node
      # would then ignore every op in the wheel.
      DS_ACCELERATOR: cuda
      DS_BUILD_OPS: 0
      DS_BUILD_STRING: +{{ label }}
      DS_ENABLE_NINJA: 1
      DS_NVCC_THREADS: 1
    wheel_has:
      deepspeed/git_version_info_installed.py: accelerator_name='cuda'
    load_env: {DS_ACCELERATOR: cuda}
    edits:
      - why: compile for the cell's CPU baseline, not for the build host
        file: op_builder/builder.py
        find: "def cpu_arch(self):"
        append: "\n        return '-march={{ cpu }}'"
      - why: use the vector code of that baseline
        file: op_builder/builder.py
        find: "def simd_width(self):"
        append: "\n        return '-D__{{ {'x86-64-v3': 'AVX256', 'x86-64-v4': 'AVX512'}.get(cpu, 'SCALAR') }}__'"

  - when: {vendor: cuda}
    image: {python: nvidia-ml-py}
