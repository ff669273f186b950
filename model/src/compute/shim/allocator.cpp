// Keeps the CPU's tensors in mimalloc. In glibc's heap, tensors of ever new sizes leave gaps that add 40% to a
// training's peak memory.

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <unistd.h>

namespace {

using AllocateAligned = void *(*)(size_t bytes, size_t alignment);

struct Mimalloc final : c10::Allocator {
    AllocateAligned allocate_aligned;
    c10::DeleterFnPtr free;
    // mimalloc would map more than the machine has, and the process would then be killed instead of told.
    size_t most_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

    Mimalloc(AllocateAligned allocate_aligned, c10::DeleterFnPtr free) : allocate_aligned(allocate_aligned), free(free) {}

    c10::DataPtr allocate(size_t bytes) override {
        void *start = bytes <= most_bytes ? allocate_aligned(bytes, c10::gAlignment) : nullptr;
        TORCH_CHECK(start, "the CPU is out of memory for a tensor of ", bytes, " bytes");
        return {start, start, free, c10::kCPU};
    }

    c10::DeleterFnPtr raw_deleter() const override { return free; }

    void copy_data(void *to, const void *from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

}  // namespace

extern "C" void hvo_set_cpu_allocator(AllocateAligned allocate_aligned, c10::DeleterFnPtr free) noexcept {
    c10::SetCPUAllocator(new Mimalloc(allocate_aligned, free), /*priority=*/1);
}
