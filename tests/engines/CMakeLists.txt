file(GLOB scripts CONFIGURE_DEPENDS *_test.sh)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "(.*)_test" "engine_\\1" name ${name})
  add_test(NAME ${name} COMMAND bash ${script})
  # Each has a lab of its own, so that they can run side by side. Its name has to be short.
  string(MD5 instance ${name})
  string(SUBSTRING ${instance} 0 4 instance)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "CSI_SHIM=$<TARGET_FILE:csi-shim>;LAB_INSTANCE=t${instance}"
    LABELS engine SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
