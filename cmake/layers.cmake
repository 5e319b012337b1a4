# Dependencies run one way. A part may link only parts of its own layer or a lower one, and may
# include only what it links. docs/internals/architecture.md says what each layer is for.
set(layers lib core proxy engines commands)

# shim_place(PART): sets `folder`, below src/, and `layer`, the position in that list.
macro(shim_place part)
  get_target_property(folder ${part} SOURCE_DIR)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
  string(REGEX REPLACE "/.*" "" top ${folder})
  list(FIND layers ${top} layer)
endmacro()

# For each part, the folders of all the parts that it links, directly or not.
get_property(parts GLOBAL PROPERTY shim_parts)
set(allowed "")
foreach(part IN LISTS parts)
  shim_place(${part})
  set(own_layer ${layer})
  set(reached "")
  set(queue ${part})
  while(queue)
    list(POP_FRONT queue next)
    shim_place(${next})
    if(layer LESS 0 OR layer GREATER own_layer)
      message(FATAL_ERROR "${part} may not link ${next}. The layers are: ${layers}")
    endif()
    if(NOT folder IN_LIST reached)
      list(APPEND reached ${folder})
      get_target_property(links ${next} LINK_LIBRARIES)
      foreach(link IN LISTS links)
        if(link IN_LIST parts)
          list(APPEND queue ${link})
        endif()
      endforeach()
    endif()
  endwhile()
  list(JOIN reached " " line)
  string(APPEND allowed "${line}\n")
endforeach()
file(CONFIGURE OUTPUT layers.txt CONTENT "@allowed@" @ONLY)

add_custom_target(layers VERBATIM WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src
  COMMAND ${PROJECT_SOURCE_DIR}/cmake/check-includes ${PROJECT_BINARY_DIR}/layers.txt)
add_dependencies(csi-shim layers)
