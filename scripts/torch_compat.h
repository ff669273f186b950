// Lets torch-sys, whose bindings are generated from PyTorch 2.13, compile against 2.11 to 2.14.
//
// scripts/setup has the compiler include this file first. It declares the operators that the bindings name and that
// another version lacks. hvo calls none of them, so each one throws.
#pragma once

// The flag reaches every crate with C++, and only some of them have libtorch's headers.
#if __has_include(<torch/version.h>)
#include <ATen/core/Tensor.h>
#include <torch/version.h>

#define HVO_MISSING_OPERATOR(name, ...)                                  \
    template <typename... Arguments> __VA_ARGS__ name(Arguments &&...) { \
        TORCH_CHECK(false, "this version of PyTorch has no " #name);     \
    }

namespace torch {

#if TORCH_VERSION_MINOR < 13
HVO_MISSING_OPERATOR(_flash_attention_forward_no_dropout_inplace, at::Tensor)
HVO_MISSING_OPERATOR(_philox_key_fold_in, at::Tensor)
HVO_MISSING_OPERATOR(_philox_key_split, at::Tensor)
HVO_MISSING_OPERATOR(_philox_normal, at::Tensor)
HVO_MISSING_OPERATOR(_philox_normal_, at::Tensor)
HVO_MISSING_OPERATOR(_philox_normal_out, at::Tensor)
HVO_MISSING_OPERATOR(_philox_uniform, at::Tensor)
HVO_MISSING_OPERATOR(_philox_uniform_, at::Tensor)
HVO_MISSING_OPERATOR(_philox_uniform_out, at::Tensor)
HVO_MISSING_OPERATOR(_scaled_dot_product_attention_math_for_mps, std::tuple<at::Tensor, at::Tensor>)
HVO_MISSING_OPERATOR(_upsample_lanczos2d_aa, at::Tensor)
HVO_MISSING_OPERATOR(_upsample_lanczos2d_aa_backward, at::Tensor)
HVO_MISSING_OPERATOR(_upsample_lanczos2d_aa_backward_out, at::Tensor)
HVO_MISSING_OPERATOR(_upsample_lanczos2d_aa_out, at::Tensor)
#elif TORCH_VERSION_MINOR > 13
HVO_MISSING_OPERATOR(cholesky, at::Tensor)
HVO_MISSING_OPERATOR(cholesky_out, at::Tensor)
HVO_MISSING_OPERATOR(qr, std::tuple<at::Tensor, at::Tensor>)
HVO_MISSING_OPERATOR(qr_out, std::tuple<at::Tensor, at::Tensor>)
#endif

}  // namespace torch

#undef HVO_MISSING_OPERATOR
#endif
