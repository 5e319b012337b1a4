# One program for each part: the tests in tests/unit/NAME link the library shim_NAME.
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cc)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(part IN LISTS folders)
  shim_test(unit_${part} ${part} shim_${part})
endforeach()
