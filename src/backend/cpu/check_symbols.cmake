# Fails if the kernels of instruction set ISA, in OBJECTS, define a function outside their namespace.
# The linker could pick such a copy for portable code, which would then crash on older processors.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
if(NOT functions)
  message(FATAL_ERROR "found no functions in ${OBJECTS}")
endif()
list(FILTER functions EXCLUDE REGEX "${ISA}|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "compiled for ${ISA} but visible to portable code: ${functions}")
endif()
