#pragma once

#include "ir/ir.h"

namespace pliant::passes::cuda {

/// Spreads each Cumulative, and each Reduce by a general combiner, over the threads of a GPU. Both
/// carry a state along an axis, and must keep the order of the elements.
///
/// If that axis is the contiguous one, the `lanes` of a warp share each line. Otherwise a thread
/// takes a line, and its neighbours take the lines beside it. Where the lines may be too few to
/// fill the device, each is cut into parts. A scan then finds the totals of the parts, scans those,
/// and scans each part from the total of all before it, so that no thread waits for another:
///
///     %y = cumulative %x, %init axis=0 add          // i32[4000]
///
/// becomes
///
///     %parts = reshape (%x without its last part) [7, 512]
///     %totals = reduce %parts, %zero axes=[1] add
///     %sums = cumulative %totals, %init axis=0 lanes=1 add
///     %starts = pad %sums, %init low=[1] high=[0]
///     %y = cumulative %x, %starts axis=0 lanes=32 part=512 add
///
/// The length of a part is a size expression. With enough lines it is the whole axis, and the
/// kernels for the totals have nothing to do and are not launched. A general combiner that rounds
/// always has short parts instead, for the reason that decompose/tree.h gives.
void parallelize_scans(ir::Function& function);

}  // namespace pliant::passes::cuda
