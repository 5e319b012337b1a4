# The sample plugin as a controller and a node plugin on every client, for Nomad 1.4 and later.
# The shims reach Nomad over mutual TLS. Their token and the controllers' secrets file come from the
# Variable nomad/jobs/sample. Each client names its CSI ID in its meta block, as sample_node_id.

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

variable "certificates" {
  description = "A folder on the host with ca.pem, cli.pem and cli-key.pem"
  default     = "/etc/nomad.d/tls"
}

variable "prefix" {
  description = "What stands in front of the plugin's command; [] runs it bare"
  type        = list(string)
  default     = ["/csi-shim", "serve", "--"]
}

locals {
  plugin = concat(var.prefix, [
    "/csi-shim", "sample-plugin", "--root=/storage", "--device-names", "--node-id=$${meta.sample_node_id}",
  ])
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
      driver = "docker"

      config {
        image        = var.image
        entrypoint   = concat(local.plugin, ["--no-node"])
        network_mode = "host"
        volumes = [
          "${var.shim}:/csi-shim:ro",
          "${var.storage}:/storage",
          "${var.certificates}:/tls:ro",
        ]
      }

      env {
        NOMAD_ADDR            = "https://127.0.0.1:4646"
        NOMAD_CACERT          = "/tls/ca.pem"
        NOMAD_CLIENT_CERT     = "/tls/cli.pem"
        NOMAD_CLIENT_KEY      = "/tls/cli-key.pem"
        CSI_SHIM_METRICS      = "${attr.unique.network.ip-address}:9809"
        CSI_SHIM_SECRETS_FILE = "/secrets/volumes.toml"
      }

      # The shim reads both files again when they change, so it needs no restart.
      template {
        data        = "{{ with nomadVar \"nomad/jobs/sample\" }}{{ .token }}{{ end }}"
        destination = "secrets/nomad_token"
        change_mode = "noop"
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/sample\" }}{{ .secrets }}{{ end }}"
        destination = "secrets/volumes.toml"
        change_mode = "noop"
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
      driver = "docker"

      # In a drain, the shim stays until nothing is mounted, or until shortly before this.
      kill_timeout = "30s"

      config {
        image        = var.image
        entrypoint   = concat(local.plugin, ["--no-controller"])
        network_mode = "host"
        privileged   = true
        volumes = [
          "${var.shim}:/csi-shim:ro",
          "${var.storage}:/storage",
          "${var.certificates}:/tls:ro",
        ]
      }

      env {
        NOMAD_ADDR        = "https://127.0.0.1:4646"
        NOMAD_CACERT      = "/tls/ca.pem"
        NOMAD_CLIENT_CERT = "/tls/cli.pem"
        NOMAD_CLIENT_KEY  = "/tls/cli-key.pem"
        CSI_SHIM_METRICS  = "${attr.unique.network.ip-address}:9808"
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/sample\" }}{{ .token }}{{ end }}"
        destination = "secrets/nomad_token"
        change_mode = "noop"
      }

      csi_plugin {
        id             = "sample"
        type           = "node"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }
}
