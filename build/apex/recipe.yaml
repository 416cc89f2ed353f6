# Two projects install as `apex`: NVIDIA's, and ROCm's fork. The fork has two styles of build; the
# newer one has op_builder/, accepts the old flags, ignores them, and yields no compiled module.
format: 1
distribution: apex
sources: # the submodules serve only extensions that are not built here
  - when: {vendor: rocm, torch: "<2.16"}
    git: https://github.com/ROCm/apex
    ref: release/1.{{ torch.split(".")[1] }}.0
    submodules: false
  - {when: {vendor: rocm}, git: "https://github.com/ROCm/apex", ref: master, submodules: false}
  - {when: {torch: "<2.10"}, git: "https://github.com/NVIDIA/apex", ref: 25.09, submodules: false}
  - {git: "https://github.com/NVIDIA/apex", ref: master, submodules: false}

rules:
  - layout:
      - setup.py
      - apex/optimizers/fused_adam.py
      - apex/normalization/fused_layer_norm.py
      - csrc/multi_tensor_adam.cu
      - csrc/layer_norm_cuda_kernel.cu
    imports: [apex.optimizers, apex.normalization]
    job_memory_gb: 4
    cpu_minutes: 90

  - when: {vendor: cuda, has: op_builder}
    refuse: this source is ROCm's fork, which needs a ROCm torch. Use NVIDIA's Apex for CUDA.

  - when: {vendor: rocm, lacks: op_builder, omits: {setup.py: ROCM_HOME}}
    refuse: this source is NVIDIA's Apex, which has no ROCm build. Use ROCm's fork.

  # NVIDIA's, and the fork's old style
  - when: {lacks: op_builder}
    command: [python, setup.py, bdist_wheel, --cpp_ext, --cuda_ext]
    modules: [apex_C, amp_C, syncbn, fused_layer_norm_cuda, mlp_cuda, fused_dense_cuda]

  - when: {lacks: op_builder, has: csrc/megatron/scaled_masked_softmax_cuda.cu}
    modules: [scaled_masked_softmax_cuda, scaled_upper_triang_masked_softmax_cuda]

  # The fork's JIT style
  - when: {vendor: rocm, has: op_builder}
    layout: [op_builder/builder.py, op_builder/all_ops.py, compatibility/amp_C.py, version.txt]
    builder: {python: py-cpuinfo}
    image:
      python: [build, cxxfilt, matplotlib, ninja, pandas, py-cpuinfo, pytest, PyYAML, tqdm, wheel]
    env:
      # One by one: the group switches add contrib ops that link RCCL and MIOpen.
      APEX_BUILD_AMP_C: 1
      APEX_BUILD_APEX_C: 1
      APEX_BUILD_SYNCBN: 1
      APEX_BUILD_FUSED_LAYER_NORM: 1
      APEX_BUILD_FUSED_DENSE: 1
      APEX_BUILD_MLP: 1
      APEX_BUILD_FUSED_ROPE: 1
      APEX_BUILD_FUSED_WEIGHT_GRADIENT_MLP: 1
      APEX_BUILD_SCALED_SOFTMAX_CUDA: 1
      APEX_BUILD_SCALED_MASKED_SOFTMAX_CUDA: 1
      APEX_BUILD_SCALED_UPPER_TRIANG_MASKED_SOFTMAX_CUDA: 1
      APEX_BUILD_GENERIC_SCALED_MASKED_SOFTMAX_CUDA: 1
      APEX_BUILD_STRING: "{{ label }}" # keeps it from calling git
    modules:
      - apex.amp_C
      - apex.apex_C
      - apex.syncbn
      - apex.fused_layer_norm_cuda
      - apex.fused_dense_cuda
      - apex.mlp_cuda
      - apex.fused_rotary_positional_embedding
      - apex.fused_weight_gradient_mlp_cuda
      - apex.scaled_softmax_cuda
      - apex.scaled_masked_softmax_cuda
      - apex.scaled_upper_triang_masked_softmax_cuda
      - apex.generic_scaled_masked_softmax_cuda
    wheel_has: # its top-level stubs import without complaint, and compile on first use
      apex/git_version_info_installed.py: "'amp_C': True"

  # A branch may have dropped these probes. If it spells one another way, the compiler's launcher
  # still refuses -march=native and a wrong wavefront, in the trial.
  - when: {vendor: rocm, contains: {op_builder/builder.py: "def get_rocm_wavefront_size():"}}
    edits:
      - why: use the target's wavefront size, where no GPU gives 32
        file: op_builder/builder.py
        find: "def get_rocm_wavefront_size():"
        append: "\n        return '{{ wavefront }}'"

  - when: {vendor: rocm, contains: {op_builder/builder.py: "def cpu_arch(self):"}}
    edits:
      - why: compile for the cell's CPU baseline, not for the build host
        file: op_builder/builder.py
        find: "def cpu_arch(self):"
        append: "\n        return '-march={{ cpu }}'"
      - why: use the vector code of that baseline
        file: op_builder/builder.py
        find: "def simd_width(self):"
        append: "\n        return '-D__{{ simd }}__'"

  - when: {vendor: rocm, contains: {op_builder/builder.py: _is_rocm_pytorch = ROCM_HOME is not None}}
    edits:
      - why: load the prebuilt ops on a node that has a GPU but no ROCm folder
        file: op_builder/builder.py
        find: _is_rocm_pytorch = ROCM_HOME is not None
        replace: _is_rocm_pytorch = True

  - when: {contains: {apex/git_version_info.py: builder.is_compatible()}}
    edits:
      - why: run no probes at every import; in some revisions they compile
        file: apex/git_version_info.py
        find: builder.is_compatible()
        replace: bool(installed_ops.get(builder.NAME))

  - when: {torch: ">=2.14", contains: {op_builder/builder.py: -std=c++17}}
    edits:
      - why: torch's headers need C++20
        file: op_builder/builder.py
        find: -std=c++17
        replace: -std=c++20
