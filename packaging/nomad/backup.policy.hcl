# For a job with controllers, together with the other two policies: to make copies, backups and
# snapshots. The operator who runs those commands needs it too.
#
# submit-job allows running any job. The shim runs the tasks that read and fill a volume, and scales
# a volume's users if it is told to stop them. read-fs is for what those tasks print.

plugin {
  policy = "read"
}

node {
  policy = "read"
}

namespace "*" {
  capabilities = ["read-job", "submit-job", "read-fs", "csi-write-volume", "csi-mount-volume"]

  variables {
    path "nomad/jobs/csi-shim-*" {
      capabilities = ["write", "destroy"]
    }
  }
}

namespace "default" {
  capabilities = ["read-job", "submit-job", "read-fs", "csi-write-volume", "csi-mount-volume"]

  variables {
    path "nomad/jobs/csi-shim-*" {
      capabilities = ["write", "destroy"]
    }
    path "csi-shim-data/entries/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
    path "csi-shim-data/secrets/*" {
      capabilities = ["read"]
    }
    path "csi-shim/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
