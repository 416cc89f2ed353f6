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
