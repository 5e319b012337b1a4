shim_test(scenarios . shim_models)
