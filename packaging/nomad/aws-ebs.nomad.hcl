# The AWS EBS driver behind the shim, for Nomad 1.5 and later. The hosts' instance profile gives the
# driver its rights in AWS. Give the job its rights in Nomad:
#
#   nomad acl policy apply -namespace default -job aws-ebs csi-shim-observe-aws-ebs observe.policy.hcl
#   nomad acl policy apply -namespace default -job aws-ebs csi-shim-repair-aws-ebs repair.policy.hcl
#
# The job mounts the shim from the host, so each client's Docker driver needs this, beside
# allow_privileged:
#
#   volumes { enabled = true }

variable "image" {
  description = "The driver's image"
  type        = string
}

variable "shim" {
  description = "The shim's binary on the host"
  default     = "/usr/bin/csi-shim"
}

variable "datacenters" {
  type    = list(string)
  default = ["dc1"]
}

locals {
  entrypoint = ["/csi-shim", "serve", "--", "/bin/aws-ebs-csi-driver"]
}

job "aws-ebs" {
  datacenters = var.datacenters
  type        = "system"

  group "controller" {
    network {
      port "metrics" { static = 9809 }
    }

    # By default, Nomad gives a plugin up for good at its third exit in half an hour. It also waits
    # 15 s before it starts the plugin after a reboot, and every volume waits with it.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    # Two or three controllers are enough. Mark their hosts with this in the client's meta block.
    constraint {
      attribute = "${meta.ebs_controller}"
      value     = "true"
    }

    task "plugin" {
      driver = "docker"

      config {
        image      = var.image
        entrypoint = local.entrypoint
        args       = ["controller", "--endpoint=unix:///csi/csi.sock"]
        ports      = ["metrics"]
        volumes    = ["${var.shim}:/csi-shim:ro"]
      }

      identity {
        file = true
      }

      env {
        CSI_SHIM_METRICS = ":${NOMAD_PORT_metrics}"
      }

      csi_plugin {
        id             = "aws-ebs"
        type           = "controller"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }

  group "node" {
    network {
      port "metrics" { static = 9808 }
    }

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
        image      = var.image
        entrypoint = local.entrypoint
        args       = ["node", "--endpoint=unix:///csi/csi.sock"]
        privileged = true
        ports      = ["metrics"]
        volumes    = ["${var.shim}:/csi-shim:ro"]
      }

      # With it, the shim can unmount in a forced drain, and holds back the detach until then.
      identity {
        file = true
      }

      env {
        CSI_SHIM_METRICS = ":${NOMAD_PORT_metrics}"
      }

      csi_plugin {
        id             = "aws-ebs"
        type           = "node"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }
}
