# Launching ranks, and the network between them.
format: 1
contexts:
  odd-interface:
    - 'NCCL INFO (Bootstrap|NET/Socket) ?: Using (\[\d+\])?(docker|virbr|veth|br-|cni|flannel|usb|idrac|bmc)'
rules:
  - kind: empty-master-addr
    rank: 69
    cause: >-
      The address of rank 0 is empty or unset, usually because the script ran outside a Slurm
      allocation, or asked for scontrol inside a container.
    fix: >-
      Submit the script with sbatch or run it under salloc, and export MASTER_ADDR before the
      container starts. `kiln job` writes a script that does so.
    when:
      - line:
          - 'host list is empty'
          - 'Could not resolve hostname :'
          - 'environment variable MASTER_ADDR expected, but not set'
          - 'KeyError: .(MASTER_ADDR|SLURM_(JOB_|STEP_)?NODELIST)'
          - 'MASTER_ADDR: (unbound variable|parameter null or not set)'
          - 'NODELIST: (unbound variable|parameter null or not set)'
          - 'network address(es)? of \(, ?\d+\)'
          - 'trying to connect to \(, ?\d+\)'
          - 'hostname of the rendezvous endpoint .:\d*[''"]'
          - 'argument --master.addr\S*: expected one argument'
          - 'error.{0,60}MASTER_ADDR (is )?(empty|not set|unset)'
          - 'Error.{0,200}tcp://:\d'
          - 'rendezvous endpoint .None:'
          - 'MASTER_ADDR: the first node has no address'
          - 'Using IP address of +for node'
      - line:
          - '\bMASTER_ADDR ?[=:] ?(''''|"")?\s*($|,|MASTER_PORT|:\d)'
          - '--master.addr(=| +)(''''|"")? +--'
          - '--rdzv.endpoint[= ]:\d'
        skip: '(?-i:master_addr ?:\s*$)'
        unless: [ended-well, past-compiling]
        rank: 48
      - line: 'scontrol: (command )?not found'
        unless: [ended-well, past-compiling]
        rank: 48

  - kind: pdsh-missing
    rank: 75
    cause: DeepSpeed's default launcher for several nodes needs pdsh, which is not installed.
    fix: Start the ranks with srun or torchrun, as the script from `kiln job` does, or install pdsh.
    when:
      - line:
          - 'launcher .pdsh. (is )?not installed'
          - 'pdsh.?: (command not found|not found|No such file or directory)'
          - 'No such file or directory: .(\S{0,100}/)?pdsh[''"]'
          - 'pdsh (is )?not (installed|found|available)'
          - 'Command .pdsh. not found'
      - line: 'which: no pdsh in'
        given: failed

  - kind: duplicate-gpu
    rank: 74
    cause: Two ranks were given the same GPU, or there are more ranks on a node than visible GPUs.
    fix: >-
      Start one rank for each visible GPU, and call torch.cuda.set_device(LOCAL_RANK) before the
      first collective. `kiln job` binds ranks to GPUs.
    when:
      - line:
          - 'Duplicate GPU detected'
          - 'Multiple Ranks are using the same GPU'
      - line: '(CUDA|HIP)( runtime)? (error|failure)\b.{0,20}invalid device ordinal'
        rank: 50
      # Without NCCL_DEBUG, this is all that NCCL says of it.
      - line: ['NCCL error.{0,200}invalid usage', 'ncclInvalidUsage']
        rank: 33

  - kind: nccl-wrong-interface
    rank: 52
    cause: The ranks tried to reach each other through a network interface that does not connect them.
    fix: >-
      Set NCCL_SOCKET_IFNAME (and GLOO_SOCKET_IFNAME) on every node to an interface that the others
      can reach; NCCL_DEBUG=INFO shows the choice. `kiln job --fabric` tests it.
    when:
      - line:
          - 'no (socket|NCCL_SOCKET_IFNAME) interface found'
          - 'NET/Socket ?: no interface found'
          - 'No usable listening interface found'
          - 'No interface found in the same subnet'
          - 'is neither AF_INET\(2\) nor AF_INET6'
          - 'Socket creation failed : Address family not supported'
          - 'connect \[127\.0\.1\.1\]:\d+: Connection refused'
          - 'No route to host, retrying \((?P<tries>\d+)/(?P=tries)\)'
          - 'Unable to find (address|interface) for: '
          - 'connect(ion)? to (127\.0\.[01]\.1|172\.17\.0\.\d+|169\.254\.[\d.]+|192\.168\.122\.1|fe80:\S+)<\d+> failed'
      # The rest is also what ranks print when a peer dies.
      - line:
          - 'Connect to \S+<\d+> failed'
          - 'NCCL WARN .{0,80}connect.{0,120}(No route to host|Network is unreachable|Connection (timed out|refused))'
          - 'Call to connect failed'
          - 'socket(Start|Poll)Connect.{0,120}(failed|exceeded|No route|timed out|refused|unreachable)'
          - 'Gloo connectFullMesh failed'
          - 'client socket has failed to connect.{0,300}(No route to host|Network is unreachable)'
        skip: 'INFO.{0,200}retrying'
        unless: [rank-died, ended-well]
      - line:
          - 'ncclRemoteError'
          - 'remote process exited or there was a network error'
          - 'ncclSystemError: System call'
          - 'NCCL (error|failure).{0,200}unhandled system error'
        unless: [rank-died, timed-out]
        rank: 37
      - line: ['collective operation timeout', 'Call to connect returned .{0,40}retrying']
        given: odd-interface
        unless: [rank-died, ended-well]

  - kind: nccl-socket-fallback
    rank: 36
    cause: NCCL or RCCL uses TCP sockets between nodes, which is far slower than an RDMA fabric.
    fix: >-
      Pass the fabric's devices and libraries into the container (verbs for InfiniBand, the OFI
      plugin for Slingshot or EFA), and unset NCCL_IB_DISABLE. `kiln job --fabric` tests the
      transport. On a cluster with only Ethernet there is nothing to fix.
    when:
      - line: &sockets ['Using (internal )?network Socket', 'via NET/Socket']
        given: several-nodes
      - line: *sockets
        given: fabric-broken
        unless: [one-node, few-ranks]
      - line: *sockets
        given: many-ranks
        unless: one-node
      - line: 'NET/Socket ?: Using'
        given: several-nodes
        unless: fabric-used
      - line: 'NET/Socket ?: Using'
        given: fabric-broken
        unless: [fabric-used, one-node, few-ranks]
      - line: 'NET/OFI Selected provider is (tcp|sockets)'
        given: several-nodes

  - kind: fabric-error
    rank: 39
    cause: The fast network refused a request, often to lock more memory than the job may.
    fix: >-
      Check that `ulimit -l` is unlimited inside the job, and that the container has the site's
      network libraries. `kiln job --fabric` tests the network alone.
    when:
      - line:
          - 'Call to ibv_(reg_mr|create_\w+|modify_qp)\w* failed'
          - 'Got completion (from peer \S+ )?with (error|status)'
          - 'NET/OFI .{0,80}(Unable to register memory|completed with error)'
        unless: ended-well

  - kind: disk-full
    rank: 29
    cause: A disk is full, or you are over your quota of bytes or files on it.
    fix: >-
      Free some space, or move caches and checkpoints out of your home folder. For kiln's own
      cache, run `kiln gc` or set KILN_CACHE.
    when:
      - line: ['The disk is full, or over its quota', 'Disk quota exceeded']

  - kind: port-in-use
    rank: 23
    cause: Another process holds the port on which rank 0 wants to listen.
    fix: Derive MASTER_PORT from the job's id, and end ranks left over from an earlier run.
    when:
      - line: ['Error: .{0,400}Address already in use', 'Error: .{0,400}EADDRINUSE']

  - kind: launcher-variables-missing
    rank: 22
    cause: The ranks were started without the variables that torch.distributed reads.
    fix: >-
      Export RANK, LOCAL_RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT in each task, as the script
      from `kiln job` does. Without them DeepSpeed falls back on mpi4py.
    when:
      - line:
          - 'environment variable (RANK|WORLD_SIZE|MASTER_PORT) expected, but not set'
          - 'KeyError: .(LOCAL_RANK|RANK|WORLD_SIZE)[''"]'
          - 'Error: No module named .mpi4py'

  - kind: node-failure
    rank: 19
    cause: Slurm ended the job because a node failed, or to make room for another job.
    fix: Submit it again and resume from a checkpoint. Report a node that fails twice to the site.
    when:
      - line: 'CANCELLED AT \S+ DUE TO (NODE FAILURE|PREEMPTION)'

  - kind: slurm-time-limit
    rank: 10
    cause: The job reached its time limit.
    fix: >-
      Ask for more time, or save checkpoints and resume. If the log went quiet long before the
      end, look for a hang at its last line instead.
    when:
      - line: ['DUE TO TIME LIMIT', 'has exceeded its time limit']

  - kind: collective-timeout
    rank: 11
    cause: Some ranks waited for a rank that had died, hung or never started.
    fix: >-
      Look for the first error of the rank that did not time out. If there is none, test the
      network with `kiln job --fabric`.
    when:
      - line:
          - 'Watchdog caught collective operation timeout'
          - 'Timed out (after \d+ seconds waiting for clients|initializing process group)'
          - 'The client socket has timed out after'
          - 'RendezvousTimeoutError\s*$'
