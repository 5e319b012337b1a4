# The sample plugin as a monolith, for Nomad 1.5 and later. The shim reaches Nomad through the
# task's API socket, with the task's own identity:
#
#   nomad acl policy apply -namespace default -job sample csi-shim-observe-sample observe.policy.hcl
#   nomad acl policy apply -namespace default -job sample csi-shim-repair-sample repair.policy.hcl
#
# Each client names its CSI ID in its meta block, as sample_node_id.

variable "image" {
  description = "Any image: the shim needs nothing from it"
  default     = "busybox:1"
}

variable "shim" {
  description = "The shim's binary on the host"
  default     = "/usr/bin/csi-shim"
}

variable "storage" {
  description = "A folder that all hosts share"
  default     = "/mnt/sample"
}

variable "prefix" {
  description = "What stands in front of the plugin's command; [] runs it bare"
  type        = list(string)
  default     = ["/csi-shim", "serve", "--"]
}

job "sample" {
  datacenters = ["dc1"]
  type        = "system"

  group "monolith" {
    # By default, Nomad gives a plugin up for good at its third exit in half an hour. It also waits
    # 15 s before it starts the plugin after a reboot, and every volume waits with it.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    task "plugin" {
      driver       = "docker"
      kill_timeout = "30s"

      config {
        image = var.image
        entrypoint = concat(var.prefix, [
          "/csi-shim", "sample-plugin", "--root=/storage", "--node-id=${meta.sample_node_id}",
        ])
        network_mode = "host"
        privileged   = true
        volumes      = ["${var.shim}:/csi-shim:ro", "${var.storage}:/storage"]
      }

      identity {
        file = true
      }

      env {
        CSI_SHIM_METRICS = "${attr.unique.network.ip-address}:9808"
      }

      csi_plugin {
        id             = "sample"
        type           = "monolith"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }
}
