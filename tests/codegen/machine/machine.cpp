#include "tests/codegen/machine/machine.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "support/denormals.h"
#include "support/error.h"
#include "tests/codegen/machine/protocol.h"

namespace pliant::test {
namespace {

constexpr size_t kMemoryBytes = size_t{kSlots} * kSlotBytes;
/// Far from where Linux, QEMU and the sanitizers put things, so that it is free in both processes.
constexpr uintptr_t kMemoryAddress = uintptr_t{1} << 45;

/// In the order of `Import`.
constexpr std::array<double (*)(double, double), kImports> kImportTable = {
    [](double x, double) { return std::sin(x); },
    [](double x, double) { return std::cos(x); },
    [](double x, double) { return std::tan(x); },
    [](double x, double) { return std::cbrt(x); },
    [](double x, double y) { return std::pow(x, y); },
    [](double x, double y) { return std::atan2(x, y); },
    [](double x, double y) { return std::fmod(x, y); },
    [](double x, double) { return std::erf(x); }};

template <class Message>
void send_to(int socket, const Message& message) {
  internal_check(send(socket, &message, sizeof message, MSG_NOSIGNAL) == sizeof message,
                 "QEMU has died");
}

template <class Message>
Message receive_from(int socket) {
  Message message{};
  internal_check(recv(socket, &message, sizeof message, MSG_WAITALL) == sizeof message,
                 "the code crashed under QEMU");
  return message;
}

void call_natively(std::string_view code, std::span<const int64_t> a) {
  const size_t bytes = kCodeOffset + code.size();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  internal_check(pages != MAP_FAILED, "cannot map code");
  char* entry = static_cast<char*>(pages) + kCodeOffset;
  __builtin___clear_cache(entry, std::ranges::copy(code, entry).out);
  mprotect(pages, bytes, PROT_READ | PROT_EXEC);
  using Entry = void(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t);
  reinterpret_cast<Entry*>(entry)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
  munmap(pages, bytes);
}

}  // namespace

std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas = {Isa::Sse2, Isa::Avx2, Isa::Avx512, Isa::Neon};
  std::erase_if(isas, [](Isa isa) { return isa != Isa::Neon && !host_supports(isa); });
  return isas;
}

Machine::Machine(Isa isa) : isa_(isa), imports_(reinterpret_cast<int64_t>(kImportTable.data())) {
  const int file = memfd_create("machine", 0);
  internal_check(ftruncate(file, kMemoryBytes) == 0, "cannot make the machine's memory");
  void* hint = reinterpret_cast<void*>(kMemoryAddress);
  void* memory = mmap(hint, kMemoryBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  internal_check(memory != MAP_FAILED, "cannot map the machine's memory");
  memory_ = static_cast<std::byte*>(memory);
  for (size_t slot = 1; slot <= kSlots; ++slot) {
    mprotect(memory_ + slot * kSlotBytes - kGuardBytes, kGuardBytes, PROT_NONE);
  }
  if (!host_supports(isa)) start_guest(file);
  close(file);
}

Machine::~Machine() {
  if (guest_ != 0) {
    close(socket_);
    waitpid(guest_, nullptr, 0);
  }
  munmap(memory_, kMemoryBytes);
}

void Machine::start_guest(int memory_file) {
  std::array<int, 2> ends{};
  internal_check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
                 "cannot connect to QEMU");
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, memory_file, kMemoryFile);
  // The Cortex-A53 has nothing beyond Armv8.0.
  std::array<std::string, 4> words = {QEMU, "-cpu", "cortex-a53", GUEST};
  const std::array<char*, 5> command = {words[0].data(), words[1].data(), words[2].data(),
                                        words[3].data()};
  const int error = posix_spawn(&guest_, QEMU, &files, nullptr, command.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  socket_ = ends[0];
  internal_check(error == 0, "cannot start QEMU");
  send_to(socket_, reinterpret_cast<int64_t>(memory_));
  imports_ = receive_from<int64_t>(socket_);
}

std::span<std::byte> Machine::allocate(size_t bytes) {
  internal_check(slots_used_ < kSlots && bytes <= kSlotBytes - kGuardBytes,
                 "the machine is out of memory");
  ++slots_used_;
  return {memory_ + static_cast<size_t>(slots_used_) * kSlotBytes - kGuardBytes - bytes, bytes};
}

std::span<std::byte> Machine::place(std::span<const std::byte> contents) {
  const std::span<std::byte> memory = allocate(contents.size());
  std::ranges::copy(contents, memory.begin());
  return memory;
}

void Machine::call(std::string_view code, std::vector<int64_t> arguments) {
  const FlushDenormals flush;
  Call request{};
  arguments.resize(std::size(request.arguments));
  if (guest_ == 0) {
    call_natively(code, arguments);
    return;
  }
  request.code = address_of(place(std::as_bytes(std::span(code))));
  request.code_bytes = code.size();
  std::ranges::copy(arguments, request.arguments);
  send_to(socket_, request);
  for (auto reply = receive_from<Reply>(socket_); reply.import != kReturned;
       reply = receive_from<Reply>(socket_)) {
    send_to(socket_, kImportTable.at(reply.import)(reply.x, reply.y));
  }
  --slots_used_;
}

void Machine::launch(std::string_view code, std::span<const int64_t> arguments, int64_t begin,
                     int64_t end, std::byte* scratch) {
  call(code, {address_of(place(std::as_bytes(arguments))), begin, end,
              reinterpret_cast<int64_t>(scratch), imports_});
  --slots_used_;
}

}  // namespace pliant::test
