# A controller whose own task is left as it is: the shim runs beside it, has the csi_plugin block,
# and reaches the plugin through the allocation's shared folder. It comes as an artifact.

variable "image" {
  description = "Any image: the shim needs nothing from it"
  default     = "busybox:1"
}

variable "tarball" {
  description = "The URL of the shim's tarball"
  type        = string
}

variable "shim" {
  description = "The shim's binary on the host, which here is only the sample plugin"
  default     = "/usr/bin/csi-shim"
}

variable "storage" {
  description = "A folder that all hosts share"
  default     = "/mnt/sample"
}

job "beside" {
  datacenters = ["dc1"]

  # The new allocation runs next to the old one until it is healthy.
  update {
    canary           = 1
    auto_promote     = true
    min_healthy_time = "5s"
  }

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
      driver = "docker"

      config {
        image = var.image
        entrypoint = [
          "/csi-shim", "sample-plugin", "--root=/storage", "--no-node", "--endpoint=/alloc/plugin.sock",
        ]
        network_mode = "none"
        volumes      = ["${var.shim}:/csi-shim:ro", "${var.storage}:/storage"]
      }
    }

    task "shim" {
      driver = "docker"

      artifact {
        source = "${var.tarball}//*/bin"
      }

      config {
        image        = var.image
        entrypoint   = ["/local/csi-shim", "serve", "--upstream=/alloc/plugin.sock"]
        network_mode = "none"
      }

      csi_plugin {
        id             = "beside"
        type           = "controller"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }
}
