shim_test(integration . harness)
add_dependencies(integration_test csi-shim)
