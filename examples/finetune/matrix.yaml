# For Frontier, replace the first three keys with `rocm: 6.3` and `target: gfx90a`.
cuda: 13.0
target: sm_90
torch: 2.11.0
python: 3.12
variant: finetune
components: deepspeed
options:
  deepspeed: {ops: [fused_adam, cpu_adam]}
packages: requirements.txt
env: {TOKENIZERS_PARALLELISM: false}
