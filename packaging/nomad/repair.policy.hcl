# For a job with controllers, together with observe.policy.hcl: to end the claims that Nomad
# forgets.
#
# submit-job is only for waking a job that was blocked by a claim, but it also allows running any
# job. Leave it out before Nomad 1.6, and use evaluate-job in its place from 1.11.2.

plugin {
  policy = "read"
}

namespace "*" {
  capabilities = ["csi-write-volume", "submit-job"]
}

namespace "default" {
  capabilities = ["csi-write-volume", "submit-job"]
}
