# The native CLML library, built against the user's own copy of Qualcomm's SDK.
find_path(clml_include CL/cl_qcom_ml_ops.h PATHS "${CLML_SDK}" PATH_SUFFIXES include inc
          NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
if(CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(library_folders lib64 lib)
else()
  set(library_folders lib)
endif()
find_library(clml_opencl OpenCL PATHS "${CLML_SDK}" PATH_SUFFIXES ${library_folders}
             NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
if(NOT clml_include OR NOT clml_opencl)
  message(FATAL_ERROR "CLML_SDK must hold CL/cl_qcom_ml_ops.h, and libOpenCL.so in lib64/ or lib/. "
                      "${CLML_SDK} does not.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_library(clmlc_regions OBJECT
            driver.cc graph.cc memory_plan.cc ops.cc region.cc regions.cc tuning.cc)
target_include_directories(clmlc_regions PUBLIC . ../include)
target_include_directories(clmlc_regions SYSTEM PUBLIC "${clml_include}" "${khronos_include}")
target_link_libraries(clmlc_regions PUBLIC "${clml_opencl}")
set_target_properties(clmlc_regions PROPERTIES UNITY_BUILD ON)

if(CLMLC_HAS_DUMP)
  add_executable(clml-rerun ../rerun/main.cc ../rerun/cases.cc ../cli/npy.c)
  target_include_directories(clml-rerun PRIVATE ../cli ../src)
  target_link_libraries(clml-rerun PRIVATE clmlc clmlc_regions)
  # The SDK's libOpenCL.so needs libraries that only the phone has.
  target_link_options(clml-rerun PRIVATE LINKER:--allow-shlib-undefined)
else()
  add_library(clmlc_clml MODULE library.cc)
  target_link_libraries(clmlc_clml PRIVATE clmlc_regions)
endif()
