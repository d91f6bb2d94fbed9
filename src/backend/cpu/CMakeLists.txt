target_sources(idem_backend PRIVATE attention.cpp cpu.cpp linear.cpp logits.cpp memory.cpp)

# Compiles kernels/ for one instruction set. No other source gets its flags, so the binary runs on
# processors without it.
function(idem_kernels isa)
  set(sources attention.cpp cache.cpp entries.cpp input.cpp linear.cpp logits.cpp pack.cpp)
  list(TRANSFORM sources PREPEND kernels/)
  add_library(idem_${isa} OBJECT ${sources})
  target_include_directories(idem_${isa} PRIVATE
                             $<TARGET_PROPERTY:idem_backend,INCLUDE_DIRECTORIES>)
  target_compile_definitions(idem_${isa} PRIVATE IDEM_ISA=${isa})
  target_compile_options(idem_${isa} PRIVATE ${ARGN})
  target_sources(idem_backend PRIVATE $<TARGET_OBJECTS:idem_${isa}>)
  if(IDEM_TESTS)
    add_test(NAME ${isa}_symbols
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
                     "-DOBJECTS=$<TARGET_OBJECTS:idem_${isa}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Haswell, the one processor with AVX2 and no PREFETCHW, ignores that instruction.
  idem_kernels(avx2 -mavx2 -mfma -mf16c -mprfchw -mtune=haswell)
endif()

idem_test(cpu SOURCES cpu_test.cpp LINKS idem_backend)
