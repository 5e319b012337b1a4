# The sample plugin without a container, as a controller and a node plugin, for Nomad 1.5 and later.
# The clients must have the raw_exec driver enabled. Give the job its rights:
#
#   nomad acl policy apply -namespace default -job sample csi-shim-observe-sample observe.policy.hcl
#   nomad acl policy apply -namespace default -job sample csi-shim-repair-sample repair.policy.hcl
#
# Each client names its CSI ID in its meta block, as sample_node_id.

variable "shim" {
  description = "The shim's binary on the host"
  default     = "/usr/bin/csi-shim"
}

variable "storage" {
  description = "A folder that all hosts share"
  default     = "/mnt/sample"
}

variable "data_dir" {
  description = "The data_dir of Nomad's clients"
  default     = "/opt/nomad/data"
}

locals {
  serve = ["serve", "--", var.shim, "sample-plugin", "--root=${var.storage}", "--node-id=${meta.sample_node_id}"]
}

job "sample" {
  datacenters = ["dc1"]
  type        = "system"

  group "controller" {
    # By default, Nomad gives a plugin up for good at its third exit in half an hour. It also waits
    # 15 s before it starts the plugin after a reboot, and every volume waits with it.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.shim
        args    = concat(local.serve, ["--no-node"])
      }

      identity {
        file = true
      }

      env {
        CSI_SHIM_METRICS = "${attr.unique.network.ip-address}:9809"
      }

      csi_plugin {
        id             = "sample"
        type           = "controller"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }

  group "node" {
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    task "plugin" {
      driver       = "raw_exec"
      kill_timeout = "30s"

      config {
        command = var.shim
        args    = concat(local.serve, ["--no-controller"])
      }

      identity {
        file = true
      }

      env {
        CSI_SHIM_METRICS = "${attr.unique.network.ip-address}:9808"
      }

      csi_plugin {
        id             = "sample"
        type           = "node"
        mount_dir      = "/csi"
        health_timeout = "2m"

        # Nomad takes it for granted that this is its own folder, mounted into a container.
        stage_publish_base_dir = "${var.data_dir}/client/csi/node/sample"
      }
    }
  }
}
