# The fence service, on each client whose meta block has csi_shim_fence = "true". The token comes
# from the Variable nomad/jobs/fence. Do not add -verbose, with which webhook logs the token.

variable "folder" {
  description = "The folder on the host with hooks.yml, fence-node and nodes/"
  default     = "/etc/csi-shim/fence"
}

variable "address" {
  description = "Where it listens"
  default     = "127.0.0.1"
}

job "fence" {
  datacenters = ["dc1"]
  type        = "system"

  constraint {
    attribute = "${meta.csi_shim_fence}"
    value     = "true"
  }

  group "fence" {
    restart {
      mode     = "delay"
      interval = "1m"
    }

    task "webhook" {
      driver = "raw_exec"

      config {
        command = "env"
        args = [
          "--chdir", var.folder,
          "webhook", "-template", "-hooks", "hooks.yml", "-ip", var.address, "-port", "9000",
        ]
      }

      template {
        data        = "FENCE_TOKEN={{ with nomadVar \"nomad/jobs/fence\" }}{{ .token }}{{ end }}"
        destination = "secrets/settings"
        env         = true
      }
    }
  }
}
