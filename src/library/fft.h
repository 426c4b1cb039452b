#pragma once

#include <string_view>

#include "runtime/handlers.h"
#include "support/call_config.h"

/// The FFT, which is Pliant's own so that the runtime needs no library for it.
///
/// A transform over several axes is done one axis at a time. A thread gathers 8 lines along
/// that axis into a tile, transforms them side by side in the lanes of its vectors (fft_plan.h),
/// and scatters them back. The twiddle factors of recent lengths are cached (fft_tables.h).
namespace pliant::library {

/// StableHLO's `fft` over the last `rank` axes, or with `inverse` its inverse. A real operand makes
/// it an RFFT and a real result an IRFFT. The lengths are those of the arrays.
inline constexpr std::string_view kFftTarget = "pliant.fft";

runtime::Handler make_fft_handler(const CallConfig& config);

}  // namespace pliant::library
