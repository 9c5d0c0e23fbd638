cmake_minimum_required(VERSION 3.29)
project(Spirals LANGUAGES CXX)

find_package(Lineal CONFIG REQUIRED)
add_executable(spirals spirals.cc)
target_link_libraries(spirals PRIVATE Lineal::trainer)
