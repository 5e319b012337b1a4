# csi-shim-repair: with csi-shim-observe, to end the claims that Nomad forgets.
# On versions of Nomad that know the capability "evaluate-job", add it to both rules.

plugin {
  policy = "read"
}

namespace "*" {
  capabilities = ["csi-write-volume"]
}

namespace "default" {
  capabilities = ["csi-write-volume"]
}
