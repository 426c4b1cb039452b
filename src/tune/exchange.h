#pragma once

#include <string>
#include <string_view>

/// Tuning results on their way between caches.
namespace pliant::tune {

/// All that the cache has, as JSON.
std::string export_results();

struct Imported {
  size_t kernels = 0;
  size_t for_this_cpu = 0;
};

/// They win over the cache's own where both cover a size. Throws a UserError, and changes nothing,
/// if they are damaged or the cache cannot be written.
Imported import_results(std::string_view json);

}  // namespace pliant::tune
