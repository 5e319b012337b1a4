# Appends numbered records to a volume, and copies each to a journal on the host once it is written.
# The job's name, the variables' values and the namespace come from nomad.sh.

variable "volume" { type = string }
variable "access" { default = "single-node-writer" }
variable "count" { default = 1 }
variable "nodes" { default = "." }
variable "linger" { default = 0 }
variable "reschedule" { default = false }
variable "delay" { default = "5s" }
variable "canary" { default = 0 }
variable "edition" { default = 1 }
variable "memory" { default = 32 }

job "writer" {
  datacenters = ["dc1"]

  constraint {
    attribute = "${node.unique.name}"
    operator  = "regexp"
    value     = var.nodes
  }

  update {
    max_parallel = var.canary
    canary       = var.canary
  }

  group "app" {
    count = var.count

    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts       = 0
      unlimited      = var.reschedule
      delay          = var.delay
      delay_function = "constant"
    }

    volume "data" {
      type            = "csi"
      source          = var.volume
      per_alloc       = var.count > 1
      access_mode     = var.access
      attachment_mode = "file-system"
    }

    task "write" {
      driver       = "docker"
      kill_timeout = "30s"

      env {
        EDITION = var.edition
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      config {
        image        = "busybox:1"
        network_mode = "none"
        volumes      = ["/common/journal:/journal"]
        args = ["sh", "-c", <<-SCRIPT
          trap 'left=${var.linger}' TERM
          left=-1
          n=0
          [ -e /data/mark ] || echo "$NOMAD_ALLOC_ID" >>/journal/unmarked
          [ ! -e /data/records ] || n=$(/busybox wc -l </data/records)
          while [ $left != 0 ]; do
            n=$((n + 1))
            echo "$n $NOMAD_ALLOC_ID" >>/data/records &&
              echo "$n $NOMAD_ALLOC_ID" >>"/journal/$NOMAD_JOB_NAME@$NOMAD_NAMESPACE"
            [ $left -lt 0 ] || left=$((left - 1))
            /busybox sleep 1
          done
        SCRIPT
        ]
      }

      resources {
        cpu    = 20
        memory = var.memory
      }
    }
  }
}
