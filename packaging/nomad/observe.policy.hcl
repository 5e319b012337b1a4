# csi-shim-observe: to see who uses which volume, and to order attaches across controllers.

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
