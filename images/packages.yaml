# What every builder and runtime image holds. The toolkit table and the recipes add to it.
format: 1

# What containers run on, unless a builder has a base image. Frontier binds in libraries that
# need 2.38.
glibc: ["sysroot_{{ platform }}=2.39"]

# Packs the SIF, and runs containers on a host with no engine.
tools: [apptainer=1.4.5, squashfs-tools>=4.6]

# The builder's packages that can change an object file without being among its headers. Cells
# that agree in these, and in their base, share the compile cache.
compilers:
  [binutils*, gcc*, gxx*, conda-gcc-specs, libgcc-devel*, libstdcxx-devel*, sysroot*, kernel-headers*,
   cuda-nvcc*, cuda-nvvm*, cuda-crt*, cuda-cccl*, cuda-cudart*, rocm-sdk-core, rocm-sdk-devel]

# What builds a package that comes as source, beside its own build requirements
source_builds:
  ["python={{ python }}", "gcc={{ gcc }}", "gxx={{ gcc }}", "sysroot_{{ platform }}=2.28", binutils,
   bash, coreutils, findutils, gawk, grep, sed, which, git, make, cmake, ninja, patchelf, pkg-config]

# The packages that have the libraries which wheels expect of a system, for `load` to name
libraries:
  libGL.so.*: libgl
  libEGL.so.*: libegl
  libOpenGL.so.*: libopengl
  libGLU.so.*: libglu
  libg*-2.0.so.*: libglib
  libxcb*: libxcb
  libX11*: xorg-libx11
  libXext.so.*: xorg-libxext
  libXrender.so.*: xorg-libxrender
  libICE.so.*: xorg-libice
  libSM.so.*: xorg-libsm
  libav*.so.*: ffmpeg
  libsndfile.so*: libsndfile
  libsox.so*: sox
  libaio.so.*: libaio
  libnuma.so.*: libnuma
  libpq.so.*: libpq
  libcrypt.so.1: libxcrypt1
  libfontconfig.so.*: fontconfig
  libusb-1.0.so.*: libusb

groups:
  - builder:
      conda:
        - python={{ python }}
        - gcc={{ gcc }}
        - gxx={{ gcc }}
        - sysroot_{{ platform }}=2.28 # so that wheels load on old cluster systems
        - binutils
        - ccache
        - ninja
        - bash
        - coreutils
        - grep
        - sed
        - which
      python: [setuptools>=77, packaging]
    image:
      conda:
        ["python={{ python }}", bash, coreutils, grep, sed, findutils, which, gawk, diffutils, less,
         procps-ng, tar, gzip, unzip, curl, git]

  - when: {torch: ">=0"} # any but `none`
    builder:
      python: [numpy, wheel, pip]
    image:
      conda:
        # Triton compiles its launchers at run time, and torch.compile its CPU code.
        - gcc={{ gcc }}
        - gxx={{ gcc }}
        - sysroot_{{ platform }}=2.28
        - mpich=4.1 # libmpi.so.12, which Cray's MPICH replaces on a cluster
        - libhwloc 2.* default* # the Slingshot plugin that a site binds in needs it
        - rdma-core # without libibverbs, NCCL and RCCL use TCP on InfiniBand and RoCE
      python: [accelerate, matplotlib, mpi4py>=4.1, numpy, pip, setuptools, transformers]

  # torch's ROCm wheels expect these of the system.
  - when: {vendor: rocm, torch: ">=0"}
    builder: &system
      conda: [libdrm, libnuma, elfutils, zstd]
    image: *system
