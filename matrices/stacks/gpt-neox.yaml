# GPT-NeoX, which runs from its checkout, on DeeperSpeed.
format: 1
sources:
  deepspeed: {git: "https://github.com/EleutherAI/DeeperSpeed", ref: v3.0, submodules: false}
options:
  megatron-kernels: {project: gpt-neox}
packages: [boto3, ftfy, numpy<2, regex, requests, sentencepiece, six, tiktoken, transformers<5, wandb]
all_gpus: true
scripts: {kiln-neox: neox_rank.py}
