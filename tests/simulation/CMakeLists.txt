shim_test(simulation . shim_models)
