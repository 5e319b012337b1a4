# Debian's libraries as static archives. Their CMake packages point at the shared objects, and the
# binary has to run in plugin images that have no libc.

find_package(Threads REQUIRED)

# shim_archives(NAME ARCHIVE...): the target lib::NAME. The archives may need each other.
function(shim_archives name)
  set(paths)
  foreach(archive IN LISTS ARGN)
    find_library(SHIM_LIB_${archive} NAMES lib${archive}.a REQUIRED)
    list(APPEND paths ${SHIM_LIB_${archive}})
  endforeach()
  list(JOIN paths "," paths)
  add_library(lib::${name} INTERFACE IMPORTED)
  target_link_libraries(lib::${name} INTERFACE "$<LINK_GROUP:RESCAN,${paths}>" Threads::Threads)
endfunction()

find_library(SHIM_LIB_absl_base NAMES libabsl_base.a REQUIRED)
cmake_path(GET SHIM_LIB_absl_base PARENT_PATH archive_dir)
file(GLOB absl_archives RELATIVE ${archive_dir} ${archive_dir}/libabsl_*.a)
list(FILTER absl_archives EXCLUDE REGEX "test|mock|scoped_set_env|matchers")
list(TRANSFORM absl_archives REPLACE "^lib(.*)\\.a$" "\\1")
shim_archives(absl ${absl_archives})

shim_archives(zlib z)
shim_archives(sqlite sqlite3)
# Debian 13's OpenSSL also compresses.
find_library(SHIM_LIB_zstd NAMES libzstd.a)
set(crypto_archives crypto z)
if(SHIM_LIB_zstd)
  list(APPEND crypto_archives zstd)
endif()
shim_archives(crypto ${crypto_archives})
shim_archives(ssl ssl ${crypto_archives})
shim_archives(protobuf protobuf z)

# Debian 12 and 13 name these archives differently.
find_library(SHIM_LIB_uv NAMES libuv_a.a libuv.a REQUIRED)
find_library(SHIM_LIB_cares NAMES libcares_static.a libcares.a REQUIRED)
shim_archives(uv uv)
# CMake does not keep groups in order, so this one repeats what gRPC needs of Abseil.
shim_archives(grpc grpc++_unsecure grpc_unsecure gpr address_sorting upb cares re2 z ${absl_archives})
target_link_libraries(lib::grpc INTERFACE lib::protobuf lib::absl)

# Debian ships no archive of spdlog and fmt, so src/lib/base uses them as headers.

# Only tar and gzip are used, so none of libarchive's other dependencies is linked.
shim_archives(archive archive z)
