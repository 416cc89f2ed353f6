# Each stack's own settings are in stacks/. ROCm 6.4 suits both Frontier and LUMI.
format: 1
rocm: 6.4
target: gfx90a
stack: [x-moe, gpt-neox]
components: [apex, flash-attn, deepspeed, megatron-kernels]
