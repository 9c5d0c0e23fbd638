cmake_minimum_required(VERSION 3.29)
project(Spirals LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Lineal CONFIG REQUIRED)
add_executable(spirals spirals.cc)
target_link_libraries(spirals PRIVATE Lineal::trainer)
