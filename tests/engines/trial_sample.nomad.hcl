# The sample plugin's disks, as a job for `trial --nomad`. Another plugin needs another config block.
job "trial" {
  datacenters = ["dc1"]
  type        = "system"

  group "monolith" {
    restart {
      mode     = "delay"
      interval = "1m"
    }

    task "plugin" {
      driver       = "docker"
      kill_timeout = "30s"

      config {
        image = "localhost:0/sample:1"
        entrypoint = [
          "/shim", "serve", "--",
          "/csi-shim", "sample-plugin", "--disk-server=192.0.2.9:10809", "--node-id=${node.unique.name}",
        ]
        network_mode = "host"
        privileged   = true
        volumes      = ["/common/bin/csi-shim:/shim:ro"]
      }

      identity {
        file = true
      }

      csi_plugin {
        id             = "trial"
        type           = "monolith"
        mount_dir      = "/csi"
        health_timeout = "2m"
      }
    }
  }
}
