// PyTorch's own store and collectives, which tch has no binding for. c10d.rs is the only caller.

#define USE_C10D_GLOO
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "shim.h"

using std::chrono::milliseconds;
using Backend = c10::intrusive_ptr<c10d::Backend>;
using Store = c10::intrusive_ptr<c10d::Store>;

namespace {

struct Bytes {
    const uint8_t *start;
    size_t length;

    std::string text() const { return {start, start + length}; }
};

using Collect = void (*)(void *list, Bytes bytes);

struct RawOptions {
    Bytes name;
    int rank, world_size, device;
    bool is_local;
    int64_t timeout_ms;
    void (*nccl_backend)(const Store &store, int rank, int world_size, milliseconds timeout, Backend &backend);
};

struct Backends {
    Backend of_host, of_device;

    void all_reduce(const Tensor &local) const {
        std::vector<Tensor> tensors{local};
        // For NCCL this only orders the device's queues, and the host goes on.
        of_device->allreduce(tensors)->wait();
    }

    // The tensors of all ranks must have one length.
    std::vector<Tensor> all_gather(const Tensor &local) const {
        std::vector<Tensor> inputs{local};
        auto rows = at::empty({of_host->getSize(), local.numel()}, local.options());
        std::vector<std::vector<Tensor>> outputs{rows.unbind()};
        of_host->allgather(outputs, inputs)->wait();
        return outputs[0];
    }
};

}  // namespace

extern "C" {

Failure hvo_store_open(Bytes host, uint16_t port, int listener, int world_size, int64_t timeout_ms, Store **store) {
    return attempt([&] {
        // c10d would log each failure with its stack, besides reporting it.
        if (!getenv("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
        c10d::TCPStoreOptions options;
        options.port = port;
        options.timeout = milliseconds(timeout_ms);
        // Each client registers itself, and the server waits until this many have.
        options.numWorkers = world_size;
        if (listener >= 0) {
            options.isServer = true;
            options.masterListenFd = listener;
        }
        *store = new Store(c10::make_intrusive<c10d::TCPStore>(host.text(), options));
    });
}

void hvo_store_close(Store *store) noexcept { delete store; }

Failure hvo_store_set(Store *store, Bytes key, Bytes value) {
    return attempt([&] { (*store)->set(key.text(), value.text()); });
}

Failure hvo_store_get(Store *store, Bytes key, Collect collect, void *list) {
    return attempt([&] {
        if (!(*store)->check({key.text()})) return;
        auto value = (*store)->get(key.text());
        collect(list, {value.data(), value.size()});
    });
}

Failure hvo_group_join(Store *store, const RawOptions *given, Backends **group) {
    return attempt([&] {
        using Gloo = c10d::ProcessGroupGloo;
        milliseconds timeout(given->timeout_ms);
        auto prefixed_store = [&](const char *backend) -> Store {
            return c10::make_intrusive<c10d::PrefixStore>(given->name.text() + backend, *store);
        };
        // The default listens on GLOO_SOCKET_IFNAME, or else at the address of this host's name.
        auto options = given->is_local ? Gloo::Options::create(timeout) : Gloo::Options::create_default(timeout);
        if (given->is_local) options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
        Backend of_host = c10::make_intrusive<Gloo>(prefixed_store("/gloo"), given->rank, given->world_size, options);

        Backend of_device = of_host;
        if (given->nccl_backend) {
            if (given->is_local) setenv("NCCL_SOCKET_IFNAME", "lo", true);
            c10::impl::VirtualGuardImpl(at::kCUDA).setDevice(device_of(given->device));
            given->nccl_backend(prefixed_store("/nccl"), given->rank, given->world_size, timeout, of_device);
        }
        *group = new Backends{of_host, of_device};
    });
}

void hvo_group_leave(Backends *group) noexcept {
    // NCCL's orderly shutdown would wait for a process that may be gone. Gloo needs neither.
    attempt([&] { group->of_device->abort(); });
    delete group;
}

Failure hvo_group_all_gather(Backends *group, Bytes local, Collect collect, void *list) {
    return attempt([&] {
        auto lengths = at::cat(group->all_gather(at::full({1}, static_cast<int64_t>(local.length), at::kLong)));
        auto padded = at::zeros({lengths.max().item<int64_t>()}, at::kByte);
        memcpy(padded.data_ptr(), local.start, local.length);
        const int64_t *length = lengths.const_data_ptr<int64_t>();
        for (auto &bytes : group->all_gather(padded)) {
            collect(list, {bytes.const_data_ptr<uint8_t>(), static_cast<size_t>(*length++)});
        }
    });
}

Failure hvo_group_all_reduce(Backends *group, const Tensor *local) {
    return attempt([&] { group->all_reduce(*local); });
}

Failure hvo_group_all_reduce_gradients(Backends *group, Tensors borrowed, const Tensor *loss, Tensor **sum) {
    return attempt([&] {
        auto weights = borrowed.list();
        std::vector<Tensor> parts;
        for (auto &weight : weights) {
            parts.push_back((weight.grad().defined() ? weight.grad() : at::zeros_like(weight)).reshape(-1));
        }
        parts.push_back(loss->reshape(1));
        auto flat = at::cat(parts);
        group->all_reduce(flat);

        int64_t start = 0;
        for (auto &weight : weights) {
            weight.mutable_grad() = flat.narrow(0, start, weight.numel()).view_as(weight);
            start += weight.numel();
        }
        // A copy, since the loss is kept for some updates, and a view would keep all the gradients with it.
        *sum = new Tensor(flat[start].clone());
    });
}
}
