find_package(simdjson REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

idem_layer(tokenizer
  SOURCES added_tokens.cpp bpe.cpp byte_alphabet.cpp families.cpp gguf_reader.cpp json_reader.cpp
          normalizer.cpp pattern.cpp pre_tokenizer.cpp spec.cpp stream_decoder.cpp tokenizer.cpp
          vocabulary.cpp
  USES idem_base
  LINKS idem_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)

idem_test(tokenizer SOURCES tokenizer_test.cpp LINKS idem_tokenizer idem_formats)

if(IDEM_TESTS)
  add_executable(tokenizer_driver driver.cpp)
  target_link_libraries(tokenizer_driver PRIVATE idem_tokenizer idem_formats)
  set_target_properties(tokenizer_driver PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
