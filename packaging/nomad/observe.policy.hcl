# For every job that runs the shim: to see who uses which volume, to order attaches across
# controllers, and to tell them what a node has mounted.

node {
  policy = "read"
}

namespace "*" {
  capabilities = ["read-job", "list-jobs"]
}

# A rule for one namespace hides the rule for all, so the capabilities are repeated.
namespace "default" {
  capabilities = ["read-job", "list-jobs"]

  variables {
    path "csi-shim/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
