# For a person who runs csi-shim on any host, such as a laptop. Name the namespace of the plugin's
# jobs in place of "default".
#
# The commands ask each shim through alloc-exec, which allows running anything in that namespace's
# tasks. A node plugin is privileged, so that is as good as root on its node. If the plugin runs
# under raw_exec, add alloc-node-exec.

plugin {
  policy = "read"
}

namespace "default" {
  capabilities = ["read-job", "alloc-exec"]
}
