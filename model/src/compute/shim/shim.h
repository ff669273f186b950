// What the shim's files share.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include <string>
#include <vector>

using at::Tensor;

// Null, or libtorch's message, which lasts until this thread's next failure.
using Failure = const char *;

template <typename Work> Failure attempt_with_autograd(Work work) noexcept {
    static thread_local std::string message;
    try {
        work();
        return nullptr;
    } catch (const std::exception &error) {
        return (message = error.what()).c_str();
    }
}

template <typename Work> Failure attempt(Work work) noexcept {
    at::NoGradGuard no_grad;
    return attempt_with_autograd(work);
}

struct Tensors {
    const Tensor *const *items;
    size_t count;

    std::vector<Tensor> list() const {
        std::vector<Tensor> list;
        for (size_t at = 0; at < count; at++) list.push_back(*items[at]);
        return list;
    }
};

// tch's numbering.
inline c10::Device device_of(int number) {
    if (number == -1) return at::kCPU;
    if (number == -2) return at::kMPS;
    return {at::kCUDA, static_cast<c10::DeviceIndex>(number)};
}
