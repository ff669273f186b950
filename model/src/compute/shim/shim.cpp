// The few parts of libtorch that tch has no binding for. mod.rs is the only caller.

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "shim.h"

namespace {

#ifdef __APPLE__
// Apple's GPUs share the host's memory. libtorch cannot pin for them, and a queued copy may read a source that is freed.
constexpr bool CAN_QUEUE_COPIES = false;
#else
constexpr bool CAN_QUEUE_COPIES = true;
#endif

}  // namespace

extern "C" {

Failure hvo_send(const void *values, int64_t count, int8_t kind, int device_number, Tensor **sent) {
    return attempt([&] {
        auto device = device_of(device_number);
        // A copy from pageable memory would wait for the device. libtorch reuses a pinned block once its copy is done.
        bool is_queued = CAN_QUEUE_COPIES && !device.is_cpu();
        auto staged = at::empty({count}, at::dtype(static_cast<at::ScalarType>(kind)).pinned_memory(is_queued));
        if (count) memcpy(staged.data_ptr(), values, staged.nbytes());
        *sent = new Tensor(staged.to(device, staged.scalar_type(), is_queued));
    });
}

Failure hvo_gradient_norm(Tensors weights, Tensor **norm) {
    return attempt([&] {
        std::vector<Tensor> gradients;
        for (auto &weight : weights.list()) {
            if (weight.grad().defined()) gradients.push_back(weight.grad());
        }
        *norm = new Tensor(at::stack(at::_foreach_norm(gradients)).norm());
    });
}

Failure hvo_zero_grad(Tensors weights) {
    // The next backward pass then keeps its own result, and adds nothing to zeros.
    return attempt([&] {
        for (auto &weight : weights.list()) weight.mutable_grad().reset();
    });
}

struct AdamWStep {
    double number, learning_rate, beta1, beta2, weight_decay, epsilon;
};

// `states` holds triples of a weight and its two moments.
Failure hvo_adamw(Tensors states, const AdamWStep *step, const Tensor *gradient_divisor) {
    return attempt([&] {
        std::vector<Tensor> weights, gradients, exp_avgs, exp_avg_sqs;
        for (auto state = states.items; state < states.items + states.count; state += 3) {
            if (!state[0]->grad().defined()) continue;
            weights.push_back(*state[0]);
            gradients.push_back(state[0]->grad().contiguous());
            exp_avgs.push_back(*state[1]);
            exp_avg_sqs.push_back(*state[2]);
        }
        if (weights.empty()) return;
        std::vector<Tensor> numbers(weights.size(), at::full({}, step->number, weights[0].options()));
        at::_fused_adamw_(weights, gradients, exp_avgs, exp_avg_sqs, {}, numbers, step->learning_rate, step->beta1,
                          step->beta2, step->weight_decay, step->epsilon, false, false, *gradient_divisor);
    });
}

Failure hvo_lerp(Tensors targets, Tensors ends, double weight) {
    return attempt([&] { at::_foreach_lerp_(targets.list(), ends.list(), weight); });
}

// `qkv` holds the queries, keys and values, each `[rows, heads, head size]`.
Failure hvo_has_flash_attention(Tensors qkv, double dropout, bool *has) {
    return attempt_with_autograd([&] {
        static auto flash = c10::Dispatcher::singleton().findSchemaOrThrow("aten::_flash_attention_forward", "");
        auto given = qkv.list();
        // libtorch knows which cards, types and head sizes the kernel takes, and is asked about a batch of one.
        auto batch = [&](int which) { return given.at(which).transpose(0, 1).unsqueeze(0); };
        *has = flash.hasKernelForDispatchKey(given.at(0).options().computeDispatchKey()) &&
               at::_fused_sdp_choice(batch(0), batch(1), batch(2), {}, dropout) == int64_t(at::SDPBackend::flash_attention);
    });
}

struct FlashOptions {
    int64_t longest_query, longest_key;
    double dropout;
    bool is_causal;
};

// `operands` holds the queries, keys and values, and then the offsets of the queries' and of the keys' sequences.
Failure hvo_flash_attention(Tensors operands, const FlashOptions *options, Tensor **output) {
    return attempt_with_autograd([&] {
        auto given = operands.list();
        auto results = at::_flash_attention_forward(given.at(0), given.at(1), given.at(2), given.at(3), given.at(4),
                                                    options->longest_query, options->longest_key, options->dropout,
                                                    options->is_causal, false);
        *output = new Tensor(std::get<0>(results));
    });
}

void hvo_allow_tf32(bool is_allowed) noexcept { at::globalContext().setAllowTF32CuBLAS(is_allowed); }

void hvo_set_autocast(int device_number, bool enabled) noexcept {
    auto device = device_of(device_number).type();
    // A cached cast would outlive the update of its weight.
    at::autocast::set_autocast_cache_enabled(false);
    at::autocast::set_autocast_dtype(device, at::kBFloat16);
    at::autocast::set_autocast_enabled(device, enabled);
}

void hvo_choose_cuda_kernels() noexcept {
    // From Hopper on, libtorch prefers cuDNN's attention, which plans anew for each shape. Packed batches seldom repeat
    // one. This leaves flash attention, and the memory-efficient kernel where there is a mask.
    at::globalContext().setSDPUseCuDNN(false);
    // Otherwise convolutions in float32 would round their inputs to 10 bits.
    at::globalContext().setAllowTF32CuDNN(false);
}

void hvo_tune_process() noexcept {
    // The moments of a rare word decay into denormals, on which some processors are a hundred times slower.
    at::Context::setFlushDenormal(true);
    // Packed batches seldom repeat a shape. Kernels cached for a thousand old ones pin gigabytes of heap between them.
    for (auto capacity : {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"}) setenv(capacity, "64", false);
#ifdef __GLIBC__
    // Otherwise each large buffer of MKL and oneDNN is mapped, faulted in and unmapped again.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
}

void hvo_oversubscribe_cores() noexcept {
    // Looked up, so that it is the OpenMP that libtorch has loaded. The first is what `#pragma omp parallel` calls.
    auto parallel = reinterpret_cast<void (*)(void (*)(void *), void *, unsigned, unsigned)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    auto cores = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_num_procs"));
    if (parallel && cores) parallel([](void *) {}, nullptr, cores() + 1, 0);
}

// False unless libtorch has loaded LLVM's OpenMP.
bool hvo_shorten_spinning() noexcept {
    auto set_defaults = reinterpret_cast<void (*)(const char *)>(dlsym(RTLD_DEFAULT, "kmp_set_defaults"));
    if (set_defaults) set_defaults("KMP_BLOCKTIME=1");
    return set_defaults;
}

// The file from which libtorch was loaded, or null.
const char *hvo_libtorch_file() noexcept {
    Dl_info library;
    return dladdr(&at::globalContext(), &library) ? library.dli_fname : nullptr;
}
}
