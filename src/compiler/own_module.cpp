#include "compiler/own_module.h"

#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "support/error.h"

namespace pliant::compiler {
namespace {

std::string_view build_id_among(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note;
    std::memcpy(&note, notes.data(), sizeof note);
    const std::string_view owner = notes.substr(sizeof note, note.n_namesz);
    const size_t contents = aligned(sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with(ELF_NOTE_GNU)) {
      return notes.substr(contents, note.n_descsz);
    }
    notes.remove_prefix(std::min(aligned(contents + note.n_descsz), notes.size()));
  }
  return {};
}

struct Module {
  uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment_at(uintptr_t address) const {
    const auto found = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && address - base - segment.p_vaddr < segment.p_memsz;
    });
    return found == segments.end() ? nullptr : &*found;
  }
};

/// For dl_iterate_phdr: stops at the module that holds this very function.
int keep_if_own(dl_phdr_info* info, size_t /*size*/, void* result) {
  const Module module{info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
  const bool is_own = module.segment_at(reinterpret_cast<uintptr_t>(&keep_if_own)) != nullptr;
  if (is_own) *static_cast<Module*>(result) = module;
  return is_own ? 1 : 0;
}

Module own_module() {
  Module module;
  dl_iterate_phdr(keep_if_own, &module);
  return module;
}

/// The whole pages from there to the end of a segment, unless they may have been written.
void release_from(uintptr_t address) {
  const Module module = own_module();
  const Elf64_Phdr* segment = module.segment_at(address);
  if (segment == nullptr || (segment->p_flags & PF_W) != 0) return;
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t start = address + -address % page;
  const uintptr_t end = (module.base + segment->p_vaddr + segment->p_filesz) / page * page;
  if (start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
}

}  // namespace

std::string_view build_id() {
  static const std::string_view id = [] {
    const Module module = own_module();
    std::string_view found;
    for (const Elf64_Phdr& segment : module.segments) {
      if (segment.p_type != PT_NOTE || !found.empty()) continue;
      const auto* notes = reinterpret_cast<const char*>(module.base + segment.p_vaddr);
      found = build_id_among({notes, segment.p_memsz}, std::max<size_t>(segment.p_align, 4));
    }
    return found;
  }();
  internal_check(!id.empty(), "Pliant was linked without --build-id");
  return id;
}

void release_compiler_pages() {
  // The runtime is linked ahead of this file, and LLVM behind it.
  static constexpr char kConstant = 1;
  release_from(reinterpret_cast<uintptr_t>(&kConstant));
  release_from(reinterpret_cast<uintptr_t>(&release_compiler_pages));
}

void release_startup_pages() {
  // The loader's tables follow the headers.
  release_from(reinterpret_cast<uintptr_t>(own_module().segments.data()));
  release_compiler_pages();
}

}  // namespace pliant::compiler
