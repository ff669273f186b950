// Makes c10d's backend for GPUs. It is a library of its own, for the reason that c10d.rs gives.

#define USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

extern "C" void hvo_nccl_backend(const c10::intrusive_ptr<c10d::Store> &store, int rank, int size,
                                 std::chrono::milliseconds timeout, c10::intrusive_ptr<c10d::Backend> &backend) {
    auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
}
