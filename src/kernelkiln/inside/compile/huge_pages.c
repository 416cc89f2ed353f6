/* Preloaded into compilers, which walk gigabytes of small nodes and do so faster in huge pages.
   Many systems give those only on request, and nvcc's and gcc's own allocators never ask. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset) {
  void *start = (void *)syscall(SYS_mmap, hint, size, protection, flags, file, offset);
  if (start != MAP_FAILED && (flags & MAP_ANONYMOUS) && size >= 2 << 20)
    madvise(start, size, MADV_HUGEPAGE);
  return start;
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
