#pragma once

#include <string>

#include "profile/peaks.h"
#include "profile/profile.h"

namespace pliant::profile {

/// A table for people, slowest first. Steps with one name and location share a row.
std::string to_table(const Profile& profile, const Peaks& peaks);
/// One call as the JSON trace events that Perfetto opens.
std::string to_trace(const Profile& profile);

}  // namespace pliant::profile
