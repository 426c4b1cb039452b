#pragma once

#include <optional>
#include <string>

#include "profile/peaks.h"
#include "profile/profile.h"

namespace pliant::profile {

/// A table for people, slowest first. Steps with one name and location share a row. Without
/// `peaks`, it has no columns that compare with them.
std::string to_table(const Profile& profile, const std::optional<Peaks>& peaks);
/// The table with the peaks of the profile's device, which are measured only for a CPU.
std::string to_table(const Profile& profile);
/// One call as the JSON trace events that Perfetto opens.
std::string to_trace(const Profile& profile);

}  // namespace pliant::profile
