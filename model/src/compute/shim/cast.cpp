// Casts all the weights of a model to bfloat16 in one operation, and their gradients back in another.

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "shim.h"

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Each output stacks the next `count` inputs, which have one shape, along their first dimension.
struct CastAndStack : torch::autograd::Function<CastAndStack> {
    static variable_list forward(AutogradContext *context, at::TensorList inputs, std::vector<int64_t> counts) {
        // A weight that the loss does not reach must get no gradient, or it would decay.
        context->set_materialize_grads(false);
        context->saved_data["counts"] = counts;
        variable_list outputs, chunks;
        for (auto count : counts) {
            auto &first = inputs[chunks.size()];
            auto shape = first.sizes().vec();
            shape[0] *= count;
            outputs.push_back(at::empty(shape, first.options().dtype(at::kBFloat16)));
            for (auto &chunk : outputs.back().chunk(count)) chunks.push_back(chunk);
        }
        at::_foreach_copy_(chunks, inputs);
        return outputs;
    }

    static variable_list backward(AutogradContext *context, variable_list of_outputs) {
        auto counts = context->saved_data["counts"].toIntVector();
        variable_list of_inputs, sources, targets;
        for (size_t output = 0; output < counts.size(); output++) {
            if (!of_outputs[output].defined()) {
                of_inputs.resize(of_inputs.size() + counts[output]);
                continue;
            }
            for (auto &chunk : of_outputs[output].contiguous().chunk(counts[output])) {
                sources.push_back(chunk);
                targets.push_back(at::empty_like(chunk, at::kFloat));
                of_inputs.push_back(targets.back());
            }
        }
        if (!targets.empty()) at::_foreach_copy_(targets, sources);
        // For `counts`.
        of_inputs.emplace_back();
        return of_inputs;
    }
};

}  // namespace

// `counts` and `outputs` have `length` entries.
extern "C" Failure hvo_cast_and_stack(Tensors inputs, const int64_t *counts, Tensor **outputs, size_t length) {
    return attempt_with_autograd([&] {
        auto list = inputs.list();
        auto stacks = CastAndStack::apply(at::TensorList(list), std::vector(counts, counts + length));
        for (auto &stack : stacks) *outputs++ = new Tensor(stack);
    });
}
