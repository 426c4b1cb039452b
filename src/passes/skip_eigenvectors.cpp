#include "passes/skip_eigenvectors.h"

#include <vector>

#include "ir/rewrite.h"
#include "passes/common/names.h"
#include "support/call_config.h"

namespace pliant::passes {

void skip_eigenvectors(ir::Function& function) {
  std::vector<Op*> calls;
  ir::walk(function.body, [&](Op& op) {
    if (op.code != OpCode::CustomCall || op.results.empty()) return;
    const std::string& target = op.text("target");
    if (target.starts_with("lapack_") &&
        (target.ends_with("syevd_ffi") || target.ends_with("heevd_ffi"))) {
      calls.push_back(&op);
    }
  });
  if (calls.empty()) return;
  const auto uses = ir::count_uses(function.body);
  for (Op* call : calls) {
    if (uses.contains(call->result(0))) continue;
    CallConfig config = decode_config(call->text("config"));
    for (CallAttribute& attribute : config) {
      if (attribute.name == "mode") attribute = scalar_attribute("mode", DType::U8, 'N');
    }
    call->attributes[&call->attribute("config") - call->attributes.data()] = encode_config(config);
  }
}

}  // namespace pliant::passes
