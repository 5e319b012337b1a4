shim_part(base lib::absl)
