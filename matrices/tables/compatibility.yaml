# Combinations that are known to fail. `key` is the matrix key that an error points at.
# Which torch goes with which toolkit is in toolkits.yaml.
format: 1

refuse:
  - key: target
    when: {vendor: rocm, target: gfx950, toolkit: "<7.0"}
    reason: gfx950 needs ROCm 7.0 or later.
    remedy: Use a newer ROCm, or another target.
  - key: target
    when: {vendor: cuda, target: ["sm_[3-6]?", sm_70, sm_72], toolkit: ">=13"}
    reason: CUDA 13 compiles for sm_75 and later only.
    remedy: Use CUDA 12, or a newer target.
  - key: target
    when: {vendor: cuda, target: "sm_1[0-9][0-9]*", toolkit: "<12.8"}
    reason: sm_100 and later need CUDA 12.8.
    remedy: Use a newer CUDA.
  - key: cuda
    when: {vendor: cuda, toolkit: "<12.4", gcc: ">=13"}
    reason: nvcc before 12.4 refuses gcc 13, which is kiln's host compiler.
    remedy: Use CUDA 12.4 or later.
  - key: rocm
    when: {vendor: rocm, arch: aarch64}
    reason: ROCm and its torch builds exist only for x86-64.
    remedy: Build on an x86-64 host.
  - key: python
    when: {python: "<3.10"}
    reason: current torch releases, and kiln's code in the containers, need Python 3.10 or later.
    remedy: Use 3.10 or later.
  - key: python
    when: {python: ">=3.14", torch: "<2.9"}
    reason: torch has wheels for Python 3.14 from 2.9 on.
    remedy: Use Python 3.13, or a newer torch.
  - key: target
    when: {component: flash-attn, target: ["sm_[2-7]*", "sm_101*", "sm_1[13-9]*"]}
    reason: FlashAttention 2.8.3 compiles only for sm_8x, sm_90, sm_100, sm_103 and sm_12x.
    remedy: Use another target, or leave flash-attn out.
  - key: target
    when: {component: flash-attn, option: {backend: native}, target: ["gfx90[0-9c]", "gfx1*"]}
    reason: FlashAttention's Composable Kernel back end compiles only for gfx90a, gfx942 and gfx950.
    remedy: "Set `backend: triton` under `options: flash-attn:`."
  - key: options
    when: {component: flash-attn, option: {backend: triton}, vendor: cuda}
    reason: FlashAttention's Triton back end is for ROCm.
    remedy: Remove `backend`.
  - key: options
    when: {component: flash-attn, option: {backend: triton}, trimmed: true}
    reason: FlashAttention's Triton back end has no compiled kernels to trim.
    remedy: Remove `head_dims`, `dtypes`, `features`, `decoding` and `ck_filters`.
  - key: sources
    when: {component: deepspeed, version: "<0.15"}
    reason: the recipe knows DeepSpeed's build from 0.15 on.
    remedy: Use a newer DeepSpeed.
  - key: target
    when: {component: deepspeed, version: "<0.16", target: "sm_1[0-9][0-9]*"}
    reason: DeepSpeed 0.15 misreads a compute capability of three digits.
    remedy: Use a newer DeepSpeed.
