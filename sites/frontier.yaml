format: 1
title: Frontier, at the Oak Ridge Leadership Computing Facility
checked: 2026-12-25
sources:
  guide: https://docs.olcf.ornl.gov/systems/frontier_user_guide.html
  containers: https://docs.olcf.ornl.gov/software/containers_on_frontier.html
  pytorch: https://docs.olcf.ornl.gov/software/analytics/pytorch_frontier.html
  examples: https://github.com/olcf/olcf_containers_examples

runtime: apptainer
needs_account: true
node: {source: guide, gpus: 8, target: gfx90a, gpu_memory: 64GiB, host_memory: 512GiB, fast_network: true}
# The guide names the driver, which AMD pairs with these releases. The host's glibc is unconfirmed.
accepts: {source: guide, toolkit: ">=6.3,<7.3", usual_toolkit: 7.1, glibc: 2.38}
queues:
  batch: {source: guide, limits: {91: 2h, 183: 6h, 9472: 12h}}
  extended: {source: guide, limits: {64: 24h}}
stage_to: /mnt/bb/$USER

rules:
  - why: One task for each GPU, on the 7 usable cores nearest to it.
    source: pytorch
    when: {all_gpus: false}
    srun: [--cpus-per-task=7, --gpus-per-task=1, --gpu-bind=closest]
    rank: export LOCAL_RANK=0
  - why: Every task sees all 8 GPUs, and runs on the cores nearest to the one that it takes.
    source: guide
    inferred: true
    when: {all_gpus: true}
    srun:
      - --cpus-per-task=7
      - --gpus-per-node=8
      - --gpu-bind=none
      - --cpu-bind=mask_cpu:0xfe000000000000,0xfe00000000000000,0xfe0000,0xfe000000,0xfe,0xfe00,0xfe00000000,0xfe0000000000
  - why: Start from the default modules.
    source: examples
    shell: module reset
  - why: The Cray MPICH of this environment goes with ROCm 6, and with the image's MPICH 4.1.
    source: guide
    when: {toolkit: "<7"}
    shell: module load cpe/25.09
  - why: The Cray MPICH of this environment goes with ROCm 7.
    source: guide
    when: {toolkit: ">=7"}
    shell: module load cpe/26.03
  - why: The host's ROCm must be the image's, since the network plugin is built for it.
    source: examples
    shell: module load rocm/{{ release }}
  - why: Without this plugin RCCL uses TCP. Naming it makes its absence an error.
    source: pytorch
    when: {several_nodes: true}
    sbatch: --network=disable_rdzv_get
    shell: |
      module load rccl-net-plugin
      export NCCL_NET=OFI
  - why: A job on one node cannot start the plugin.
    source: pytorch
    when: {several_nodes: false}
    shell: export NCCL_NET=Socket
  - why: These bind Cray MPICH in. apptainer-enable-gpu would add a second copy of ROCm.
    source: containers
    shell: module load olcf-container-tools apptainer-enable-mpi
  - why: Otherwise the container sees neither this Cray environment nor the plugin.
    source: examples
    shell: |
      export LD_LIBRARY_PATH="$CRAY_LD_LIBRARY_PATH:$LD_LIBRARY_PATH"
      export APPTAINERENV_LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$APPTAINERENV_LD_LIBRARY_PATH"
  - why: Cray MPICH takes the place of the image's, which its Python would find first.
    source: containers
    inferred: true
    rank: |
      IFS=: read -ra folders <<<"$APPTAINERENV_LD_LIBRARY_PATH"
      for folder in "${folders[@]}"; do
        [ -e "$folder/libmpi.so.12" ] || continue
        options+=(--bind "$folder/libmpi.so.12:/opt/env/lib/libmpi.so.12:ro")
        break
      done
  - why: The ranks meet over Slingshot. If the start hangs, name hsn0 alone.
    source: pytorch
    shell: |
      MASTER_ADDR=$(srun --nodes=1 --ntasks=1 --relative=0 hostname -i | awk '{ print $1 }')
      MASTER_PORT=3442
      export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-hsn0,hsn1,hsn2,hsn3}"
  - why: The nodes' NVMe drives are there only on request.
    source: guide
    when: {staged: true}
    sbatch: --constraint=nvme
