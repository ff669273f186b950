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

struct Membership {
    Bytes name;
    int rank, size, device;
    bool is_on_one_machine;
    int64_t patience_in_ms;
    void (*nccl_backend)(const Store &store, int rank, int size, milliseconds patience, Backend &backend);
};

struct Group {
    Backend of_host, of_device;

    void add_up(const Tensor &own) const {
        std::vector<Tensor> tensors{own};
        // For NCCL this only orders the device's queues, and the host goes on.
        of_device->allreduce(tensors)->wait();
    }

    // All must be of one length.
    std::vector<Tensor> gather(const Tensor &own) const {
        std::vector<Tensor> inputs{own};
        std::vector<std::vector<Tensor>> outputs{at::empty({of_host->getSize(), own.numel()}, own.options()).unbind()};
        of_host->allgather(outputs, inputs)->wait();
        return outputs[0];
    }
};

}  // namespace

extern "C" {

Failure hvo_store_open(Bytes host, uint16_t port, int listener, int size, int64_t patience_in_ms, Store **store) {
    return attempt([&] {
        // c10d would log each failure with its stack, besides reporting it.
        if (!getenv("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
        c10d::TCPStoreOptions options;
        options.port = port;
        options.timeout = milliseconds(patience_in_ms);
        // With this, a visitor counts itself in, and the host waits for so many.
        options.numWorkers = size;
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

Failure hvo_group_join(Store *store, const Membership *member, Group **group) {
    return attempt([&] {
        using Gloo = c10d::ProcessGroupGloo;
        milliseconds patience(member->patience_in_ms);
        auto part_of_store = [&](const char *backend) -> Store {
            return c10::make_intrusive<c10d::PrefixStore>(member->name.text() + backend, *store);
        };
        // The default listens on GLOO_SOCKET_IFNAME, or else at the address of this host's name.
        auto options = member->is_on_one_machine ? Gloo::Options::create(patience) : Gloo::Options::create_default(patience);
        if (member->is_on_one_machine) options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
        Backend of_host = c10::make_intrusive<Gloo>(part_of_store("/gloo"), member->rank, member->size, options);

        Backend of_device = of_host;
        if (member->nccl_backend) {
            if (member->is_on_one_machine) setenv("NCCL_SOCKET_IFNAME", "lo", true);
            c10::impl::VirtualGuardImpl(at::kCUDA).setDevice(device_of(member->device));
            member->nccl_backend(part_of_store("/nccl"), member->rank, member->size, patience, of_device);
        }
        *group = new Group{of_host, of_device};
    });
}

void hvo_group_leave(Group *group) noexcept {
    // NCCL's orderly shutdown would wait for a process that may be gone. Gloo needs neither.
    attempt([&] { group->of_device->abort(); });
    delete group;
}

Failure hvo_group_gather(Group *group, Bytes own, Collect collect, void *list) {
    return attempt([&] {
        auto lengths = at::cat(group->gather(at::full({1}, static_cast<int64_t>(own.length), at::kLong)));
        auto padded = at::zeros({lengths.max().item<int64_t>()}, at::kByte);
        memcpy(padded.data_ptr(), own.start, own.length);
        const int64_t *length = lengths.const_data_ptr<int64_t>();
        for (auto &bytes : group->gather(padded)) {
            collect(list, {bytes.const_data_ptr<uint8_t>(), static_cast<size_t>(*length++)});
        }
    });
}

Failure hvo_group_add_up(Group *group, const Tensor *own) {
    return attempt([&] { group->add_up(*own); });
}

Failure hvo_group_add_up_gradients(Group *group, Tensors borrowed, const Tensor *loss, Tensor **sum) {
    return attempt([&] {
        auto weights = borrowed.list();
        std::vector<Tensor> parts;
        for (auto &weight : weights) {
            parts.push_back((weight.grad().defined() ? weight.grad() : at::zeros_like(weight)).reshape(-1));
        }
        parts.push_back(loss->reshape(1));
        auto flat = at::cat(parts);
        group->add_up(flat);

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
