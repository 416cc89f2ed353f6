format: 1
cuda: [12.8, 13.0]
target: [sm_80, sm_86, sm_90]
torch: stable
components: [apex, flash-attn, deepspeed, megatron-kernels]
include:
  - {cuda: 13.2, torch: nightly}
