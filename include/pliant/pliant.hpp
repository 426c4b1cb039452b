/// pliant.h for C++20: handles that free themselves, spans, and exceptions.
#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "pliant/pliant.h"

namespace pliant {

class Error : public std::runtime_error {
 public:
  explicit Error(pliant_status status)
      : std::runtime_error(pliant_error_message()), status_(status) {}

  pliant_status status() const { return status_; }

  static void check(pliant_status status) {
    if (status != PLIANT_OK) throw Error(status);
  }

 private:
  pliant_status status_;
};

inline void set_threads(int threads) { Error::check(pliant_set_threads(threads)); }

/// Views a container of elements, and sizes, that outlive the view.
template <class Elements>
pliant_array array_of(pliant_dtype dtype, std::span<const int64_t> dims, const Elements& elements) {
  const std::span bytes = std::as_bytes(std::span(elements));
  return {dtype, dims.size(), dims.data(), const_cast<std::byte*>(bytes.data()), bytes.size()};
}

template <class T>
std::span<T> elements_of(const pliant_array& array) {
  return {static_cast<T*>(array.data), array.bytes / sizeof(T)};
}

class Model {
 public:
  /// `device` is "cpu", "cuda", or null for the choice that `pliant_model_load` makes.
  explicit Model(const char* path, const char* device = nullptr) {
    pliant_model* model = nullptr;
    Error::check(pliant_model_load_on(path, device, &model));
    model_.reset(model);
  }
  explicit Model(std::span<const std::byte> bytes, const char* device = nullptr) {
    pliant_model* model = nullptr;
    Error::check(pliant_model_load_memory_on(bytes.data(), bytes.size(), device, &model));
    model_.reset(model);
  }

  const pliant_model* get() const { return model_.get(); }
  void check_weights() const { Error::check(pliant_model_check_weights(get())); }

  const pliant_model_info& info() const {
    const pliant_model_info* info = nullptr;
    Error::check(pliant_model_describe(get(), &info));
    return *info;
  }
  std::span<const pliant_port> inputs() const { return {info().inputs, info().input_count}; }
  std::span<const pliant_port> outputs() const { return {info().outputs, info().output_count}; }

 private:
  std::unique_ptr<pliant_model, void (*)(pliant_model*)> model_{nullptr, pliant_model_free};
};

class Session {
 public:
  struct Needs : pliant_needs {
    std::vector<pliant_array> outputs;
  };

  explicit Session(const Model& model, const pliant_allocator* allocator = nullptr)
      : outputs_(model.outputs().size()) {
    pliant_session* session = nullptr;
    Error::check(pliant_session_create(model.get(), allocator, &session));
    session_.reset(session);
  }

  pliant_session* get() const { return session_.get(); }

  Needs measure(std::span<const pliant_array> inputs) {
    Needs needs{{}, outputs_};
    Error::check(pliant_session_measure(get(), inputs.data(), inputs.size(), needs.outputs.data(),
                                        needs.outputs.size(), &needs));
    return needs;
  }

  void set_workspace(std::span<std::byte> memory) {
    Error::check(pliant_session_set_workspace(get(), {memory.data(), memory.size()}));
  }

  /// `buffers` is empty, or has a place for each output. The outputs last until the next run.
  std::span<const pliant_array> run(std::span<const pliant_array> inputs,
                                    std::span<const pliant_buffer> buffers = {}) {
    // The inputs may be the last outputs, which the call reads before it writes the new ones.
    Error::check(pliant_session_run(get(), inputs.data(), inputs.size(), outputs_.data(),
                                    buffers.empty() ? outputs_.size() : buffers.size(),
                                    buffers.empty() ? nullptr : buffers.data()));
    return outputs_;
  }

 private:
  std::unique_ptr<pliant_session, void (*)(pliant_session*)> session_{nullptr, pliant_session_free};
  std::vector<pliant_array> outputs_;
};

}  // namespace pliant
