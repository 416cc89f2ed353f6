# The smallest cell that is wholly real on a machine with no GPU.
format: 1
cuda: 13.0
target: sm_90
torch: 2.11.0
python: 3.12
variant: quickstart
components: deepspeed
options:
  deepspeed:
    ops: [fused_adam, cpu_adam]
