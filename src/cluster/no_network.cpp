#include "cluster/network.h"
#include "support/error.h"

namespace pliant::cluster {

std::unique_ptr<Network> connect(const Membership& membership,
                                 std::chrono::milliseconds /*timeout*/) {
  fail(ErrorKind::Unsupported,
       "{} processes need Gloo, which this build of Pliant lacks: install libgloo-dev and build "
       "it again",
       membership.processes);
}

}  // namespace pliant::cluster
