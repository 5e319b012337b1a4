file(GLOB scripts CONFIGURE_DEPENDS *_test.sh)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "(.*)_test" "engine_\\1" name ${name})
  add_test(NAME ${name} COMMAND bash ${script})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT CSI_SHIM=$<TARGET_FILE:csi-shim>
    LABELS engine RESOURCE_LOCK lab SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
