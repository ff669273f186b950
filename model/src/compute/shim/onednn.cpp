// A linear map through oneDNN, with its gradients.

#include <ATen/ops/mkldnn_linear.h>
#include <ATen/ops/mkldnn_linear_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include "shim.h"

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Left to itself, autograd would keep oneDNN's copies of the input and of the product until the backward pass. This
// keeps the input alone, and copies it again there.
struct OneDnnLinear : torch::autograd::Function<OneDnnLinear> {
    static Tensor forward(AutogradContext *context, Tensor x, Tensor weight, std::optional<Tensor> bias) {
        context->save_for_backward({x, weight, bias.value_or(Tensor())});
        return at::mkldnn_linear(x.to_mkldnn(), weight, bias).to_dense();
    }

    static variable_list backward(AutogradContext *context, variable_list of_product) {
        auto saved = context->get_saved_variables();
        auto &x = saved[0], &weight = saved[1], &bias = saved[2];
        std::array wanted{x.requires_grad(), weight.requires_grad(), bias.requires_grad()};
        auto [of_x, of_weight, of_bias] = at::mkldnn_linear_backward(x.to_mkldnn(), of_product[0].to_mkldnn(), weight, wanted);
        return {x.requires_grad() ? of_x.to_dense() : Tensor(), of_weight, bias.defined() ? of_bias : Tensor()};
    }
};

}  // namespace

// `operands` holds the input, the weight, and the bias if there is one.
extern "C" Failure hvo_onednn_linear(Tensors operands, Tensor **product) {
    return attempt_with_autograd([&] {
        auto given = operands.list();
        auto bias = given.size() > 2 ? std::optional(given[2]) : std::nullopt;
        *product = new Tensor(OneDnnLinear::apply(given.at(0), given.at(1), bias));
    });
}
