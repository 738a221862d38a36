# find_package(MutantClient) gives the target Mutant::client. It brings the
# Protobuf and Abseil that the library was built with: do not link others too.
if(CMAKE_VERSION VERSION_LESS 4.4)
  set(MutantClient_FOUND FALSE)
  set(MutantClient_NOT_FOUND_MESSAGE "MutantClient requires CMake 4.4 or later, got ${CMAKE_VERSION}")
  return()
endif()

get_filename_component(_mutant_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Mutant::client)
  file(GLOB _mutant_libraries
    "${_mutant_root}/lib/libabsl_*"
    "${_mutant_root}/lib/libprotobuf.*"
    "${_mutant_root}/lib/libstdc++.*"
    "${_mutant_root}/lib/libutf8_*")
  add_library(Mutant::client SHARED IMPORTED)
  set_target_properties(Mutant::client PROPERTIES
    IMPORTED_LOCATION "${_mutant_root}/lib/libmutant_client.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_mutant_root}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_23
    # Abseil was built with it, and links only with code that was too.
    INTERFACE_COMPILE_DEFINITIONS NDEBUG
    # From version 18, Clang names some templates otherwise than GCC does.
    INTERFACE_COMPILE_OPTIONS
      "$<$<AND:$<CXX_COMPILER_ID:Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>"
    INTERFACE_LINK_LIBRARIES "${_mutant_libraries}")
endif()
