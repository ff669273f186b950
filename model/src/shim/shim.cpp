// The few parts of libtorch that tch has no binding for. mod.rs is the only caller.

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include <climits>
#include <cstdlib>
#include <string>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

extern "C" {

struct AdamWStep {
    double number, rate, beta1, beta2, weight_decay, epsilon, gradient_divisor;
};

// `slots` is `count` triples of a weight and its two moments. Returns null, or libtorch's message.
const char *hvo_adamw(const at::Tensor *const *slots, size_t count, const AdamWStep *step) {
    static thread_local std::string failure;
    try {
        at::NoGradGuard no_grad;
        std::vector<at::Tensor> weights, gradients, means, mean_squares;
        for (auto slot = slots; slot < slots + 3 * count; slot += 3) {
            if (!slot[0]->grad().defined()) continue;
            weights.push_back(*slot[0]);
            gradients.push_back(slot[0]->grad().contiguous());
            means.push_back(*slot[1]);
            mean_squares.push_back(*slot[2]);
            // The next backward pass then keeps its own result, and adds nothing to zeros.
            slot[0]->mutable_grad().reset();
        }
        if (weights.empty()) return nullptr;
        auto scalar = [&](double value) { return at::full({}, value, weights[0].options()); };
        std::vector<at::Tensor> numbers(weights.size(), scalar(step->number));
        std::optional<at::Tensor> divisor;
        if (step->gradient_divisor != 1) divisor = scalar(step->gradient_divisor);
        at::_fused_adamw_(weights, gradients, means, mean_squares, {}, numbers, step->rate, step->beta1, step->beta2,
                          step->weight_decay, step->epsilon, false, false, divisor);
        return nullptr;
    } catch (const std::exception &error) {
        return (failure = error.what()).c_str();
    }
}

void hvo_autocast_bf16(bool on_cuda, bool enabled) noexcept {
    auto device = on_cuda ? at::kCUDA : at::kCPU;
    // A cached cast would outlive the update of its weight.
    at::autocast::set_autocast_cache_enabled(false);
    at::autocast::set_autocast_dtype(device, at::kBFloat16);
    at::autocast::set_autocast_enabled(device, enabled);
}

void hvo_tune_process() noexcept {
    // The moments of a rare word decay into denormals, on which some processors are a hundred times slower.
    at::Context::setFlushDenormal(true);
    // Packed batches seldom repeat a shape. Kernels cached for a thousand old ones pin gigabytes of heap between them.
    for (auto capacity : {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"}) setenv(capacity, "64", false);
#ifdef __GLIBC__
    // Otherwise each large temporary is mapped, faulted in and unmapped again.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
#endif
}
}
