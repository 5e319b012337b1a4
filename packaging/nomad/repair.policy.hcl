# csi-shim-repair: with csi-shim-observe, to end the claims that Nomad forgets.
#
# submit-job is only for waking a job that was blocked by a claim, but it also allows running any
# job. Leave it out where read-job is enough (Nomad 1.4.9, 1.5.6), and use evaluate-job in its place
# where Nomad knows that. With neither, such a job waits for `nomad job eval`.

plugin {
  policy = "read"
}

namespace "*" {
  capabilities = ["csi-write-volume", "submit-job"]
}

namespace "default" {
  capabilities = ["csi-write-volume", "submit-job"]
}
