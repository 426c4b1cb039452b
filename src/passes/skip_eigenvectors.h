#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Tells LAPACK not to compute the eigenvectors of a symmetric matrix if nothing reads them, which
/// is most of its work. JAX asks for them even in `eigvalsh`.
///
///     %vectors, %values, %info = custom_call %a "lapack_dsyevd_ffi" config="mode=u8:86 ..."
///
/// gets `mode=u8:78`, which is 'N' in place of 'V'.
void skip_eigenvectors(ir::Function& function);

}  // namespace pliant::passes
