# A program that uses the packaged client library:
#   cmake -S examples/cmake -B build -DCMAKE_PREFIX_PATH=/path/to/mutantd
cmake_minimum_required(VERSION 4.4)
project(add_tenant CXX)

find_package(MutantClient REQUIRED)
add_executable(add_tenant ../add_tenant.cc)
target_link_libraries(add_tenant PRIVATE Mutant::client)
