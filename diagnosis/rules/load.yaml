# Importing a compiled module.
format: 1
contexts:
  jit-import:
    - '_import_module_from_library'
    - 'in _jit_compile'
    - 'Loading extension module '
rules:
  - kind: cxx11-abi-mismatch
    rank: 73
    cause: >-
      The missing symbol takes a C++ string, so the extension and torch were most likely built
      with different settings of _GLIBCXX_USE_CXX11_ABI.
    fix: >-
      Use a wheel whose ABI matches torch._C._GLIBCXX_USE_CXX11_ABI, or rebuild it with
      `kiln build`. `kiln audit WHEEL --torch DIR` shows what the binary really needs.
    when:
      - line:
          # `Ss` is the old std::string. A letter in lower case after it belongs to a name.
          - 'undefined symbol:? .?_Z\w{0,12}?(3c10|2at|5torch|6caffe2|8pybind11)\w*?(?-i:__cxx11|B5cxx11|Ss(?![a-z]{3}))'
          - 'undefined symbol:? (?=.{0,60}\b(c10|at|torch|caffe2)::).{0,600}(__cxx11|abi:cxx11|std::string\b|std::basic_string<)'
          - 'symbols that this torch lacks: .{0,900}(__cxx11|abi:cxx11|std::string\b|std::basic_string<)'
        skip: &optional 'Failed to load image Python extension'
      - line: 'undefined reference to .(c10|at|torch)::.{0,400}(__cxx11|abi:cxx11|std::string\b)'
        given: build-failed

  - kind: torch-abi-mismatch
    rank: 72
    cause: The extension was compiled against a different torch from the one that is installed.
    fix: >-
      Rebuild it against this exact torch with `kiln build`, or bypassing pip's cache of wheels.
      `kiln audit WHEEL --torch DIR` checks a wheel before you install it.
    when:
      - line:
          - 'undefined symbol:? .?_Z\w{0,400}?(3c10|N2at|NK2at|5torch|6caffe2|4c10d)'
          - 'undefined symbol:? .{0,200}\b(c10|c10d|at|torch|caffe2)::'
          - 'undefined symbol:? .?(THP|THC|aoti_torch_|torch_)\w'
          - 'PyTorch version mismatch! DeepSpeed ops were compiled'
          - 'symbols that this torch lacks'
          - 'needs \S+, which this torch lacks'
          - 'libtorch_cuda_(cu|cpp)\.so: cannot open shared object file'
          - 'Error: operator torch(vision|audio)::\w+ does not exist'
        skip: *optional

  - kind: glibcxx-not-found
    rank: 79
    cause: >-
      The libstdc++ that was loaded, often a conda environment's, is older than the compiler that
      built the extension.
    fix: >-
      Update libstdc++ (libstdcxx-ng under conda), put the compiler's own first on
      LD_LIBRARY_PATH, or build with an older GCC. `kiln audit WHEEL` shows the version needed.
    when:
      - line:
          - 'GLIBCXX_[\d.]+\S{0,3} not (found|defined)'
          - 'CXXABI_[\w.]+\S{0,3} not (found|defined)'
          - 'undefined symbol: \S{1,400} version (GLIBCXX|CXXABI)_'
          - 'undefined symbol: (_ZSt28__throw_bad_array_new_length|_ZNSt15__exception_ptr13exception_ptr(9_M_addref|10_M_release)|_ZSt21ios_base_library_init|__cxa_call_terminate)'
        unless: ended-well

  - kind: glibc-not-found
    rank: 80
    cause: The binary was built on a system with a newer C library than this one has.
    fix: >-
      Use a manylinux wheel from `kiln build`, compile on this system, or run in a container.
      `kiln audit WHEEL` shows the glibc that a wheel needs.
    when:
      - line:
          - 'GLIBC_[\w.]+\S{0,3} not (found|defined)'
          - 'undefined symbol: \S{1,200} version GLIBC_'
          - 'undefined symbol: (__libc_single_threaded|__isoc23_\w+)'

  - kind: jit-so-missing
    rank: 55
    cause: >-
      An extension that is compiled at start-up was never built. The compile failed earlier or on
      another rank, or torch was edited to run `ninja --version` in place of `ninja -v`.
    fix: >-
      Run `ninja -v` in the build folder to see the real error, undo any edit of torch, delete the
      folder and build once in one process. `kiln build` compiles these ahead of time.
    when:
      - line:
          - '(torch.extensions?|/build|/jit)/\S{0,300}\.so: (cannot open shared object file|file too short)'
          - '/(?P<name>\w+)/(?P=name)(_v\d+)?\.so: (cannot open shared object file|file too short)'
          - 'ImportError: \S{0,300}torch_extensions/\S{0,200}\.so: (?!undefined|.{0,40}symbol)'
      - line:
          - '/(?!lib)\w+\.so: (cannot open shared object file|file too short)'
          - 'ImportError: No module named .\w+[''"]'
        given: jit-import
      - line: 'ImportError: \S{0,300}/(?!lib)\w+\.so: cannot open shared object file'
      - line: 'error: \S{1,300}/build/\S{1,300}\.o: No such file or directory'
        rank: 30

  - kind: jit-stale-lock
    rank: 58
    cause: The process waited for a lock file, most likely one that an interrupted compile left.
    fix: >-
      Once nothing is compiling, delete the file named `lock` in the extension's build folder
      (under TORCH_EXTENSIONS_DIR, ~/.cache/torch_extensions or fused_kernels/build). An image
      from `kiln build` takes no such locks.
    when:
      - line:
          - 'file_baton\.py.{0,20} in wait\b'
          - '\bwait \(\S{0,200}file_baton\.py'
          - '\bbaton\.wait\(\)'
      - line:
          - 'Waited on lock file .{1,400} for \d'
          - 'waiting for baton release'
          - '(torch_extensions|fused_kernels/build)\S{0,200}/lock\b'
        unless: [past-compiling, ended-well]
        rank: 40
      - line: ['as PyTorch extensions root', 'compiling and loading fused kernels']
        given: interrupted
        unless: jit-went-on
        rank: 32
      # The log just stops there.
      - line: ['as PyTorch extensions root', 'compiling and loading fused kernels']
        unless: [jit-went-on, ended-well, failed]
        rank: 9

  - kind: apex-python-only
    rank: 62
    cause: Apex was installed without its compiled extensions, or without the one that is needed.
    fix: >-
      Rebuild it so that --cpp_ext and --cuda_ext (or APEX_CPP_EXT=1 and APEX_CUDA_EXT=1) reach
      setup.py. `kiln build apex` fails if a module is missing, and `kiln audit WHEEL` lists them.
    when:
      - line:
          - 'No module named .?(amp_C|apex_C|syncbn|fast_layer_norm|fast_multihead_attn|fmhalib|(fused_(layer_norm|adam|lamb|dense|weight_gradient_mlp|index_mul_2d|conv_bias_relu)|mlp|group_norm(_v2)?|peer_memory|transducer_\w+|xentropy|focal_loss|distributed_(adam|lamb)|(generic_)?scaled_(upper_triang_)?(masked_)?softmax)_cuda|fused_rotary_positional_embedding)\b'
          - 'Error: .{0,200}fused_weight_gradient_mlp_cuda module is not found'
          - 'Error: apex\.\S+ requires cuda extensions'
          - 'Error: .{0,200}MultiTensorApply.{0,60}(is not available|has no attribute)'
          - 'Error: .{0,300}install APEX with --cpp_ext'
          - 'Error: name .amp_C. is not defined'
          - 'Error: .{0,40}\bapex\b.{0,30} required for fused'
        # Apex quotes the error in a warning, then goes on without the kernel.
        skip: 'warn|fall(ing)? ?back|Original ImportError'
      - line: ['apex was installed without --c', 'apex-\S+-py3-none-any\.whl']
        skip: 'Python fallback'
        unless: [past-compiling, ended-well]
        rank: 3

  - kind: library-missing
    rank: 20
    cause: A shared library that the module needs is not on the loader's path.
    fix: >-
      Import torch first, and check that the wheel was built for this CUDA or ROCm version.
      `kiln audit WHEEL --torch DIR` lists the libraries that it needs.
    when:
      - line:
          - '(Import|OS)Error: \S{0,200}lib[\w+.-]+: cannot open shared object file'
          - 'error while loading shared libraries: '
        skip: 'warn'
        unless: ended-well
